"""Open a dataset: recognise its format, then clean its labels the same way for every format."""

import os
from collections import Counter
from typing import Protocol

import numpy as np

from data_connectors.dataset import ANY_CLASS, Dataset, Problem, Record, class_key
from data_connectors.errors import DataError, ImageError
from data_connectors.formats import kitti, voc, yolo
from data_connectors.formats.common import Files, LabelledImage, Reading
from data_connectors.images import SUFFIXES, read_size
from data_connectors.splits import split_records
from data_connectors.storage import Address, open_file, open_store


class Format(Protocol):
    def recognise(self, files: Files) -> bool: ...
    def read(self, files: Files) -> Reading: ...


FORMATS: dict[str, Format] = {"voc": voc, "yolo": yolo, "kitti": kitti}

_DONT_CARE = class_key("DontCare")
_ROUNDING = 0.01  # pixels by which a box written as fractions may pass the edge unremarked


def open_dataset(address: Address, format: str | None = None) -> Dataset:
    """Read the labels and image sizes at a folder, an S3 prefix, or a YOLO `data.yaml` in either."""
    if format is not None and format not in FORMATS:
        raise DataError(f"unknown format '{format}'. Known: {', '.join(FORMATS)}")
    names_yaml = os.fspath(address).lower().endswith((".yaml", ".yml"))
    files = Files(*open_file(address)) if names_yaml else Files(open_store(address))
    if not files.images:
        raise DataError(f"{files.store.address} holds no images ({', '.join(SUFFIXES)})")
    format = format or ("yolo" if names_yaml else _recognise(files))
    reading = FORMATS[format].read(files)
    _require_labels(reading, files.store.address)

    def size_or_error(image: LabelledImage) -> tuple[int, int] | ImageError:
        try:
            return read_size(files.store, image.key)
        except ImageError as error:
            return error

    classes = _class_names(reading)
    numbering = {class_key(name): number for number, name in enumerate(classes)}
    records = []
    for image, size in zip(reading.images, files.store.map(size_or_error, reading.images), strict=True):
        if isinstance(size, ImageError):
            reading.problems.append(Problem("unreadable image", image.key, f"{size}; left out"))
        else:
            records.append(_record(image, files.versions[image.key], size, numbering, reading))
    if not records:
        raise DataError(f"no image in {files.store.address} can be read: {': '.join(reading.problems[-1][1:])}")
    has_own_split = any(record.split == "val" for record in records)
    records = records if has_own_split else split_records(records)
    return Dataset(
        files.store, format, classes, tuple(records), tuple(reading.problems), reading.synthetic, has_own_split
    )


def _recognise(files: Files) -> str:
    matches = [name for name, format in FORMATS.items() if format.recognise(files)]
    if len(matches) > 1:
        raise DataError(f"{files.store.address} has labels in {' and '.join(matches)} form; choose with --format")
    if not matches:
        raise DataError(
            f"found images but no labels in {files.store.address}. Looked for Pascal VOC (Annotations/*.xml), "
            "YOLO (labels/*.txt), either beside the images, and KITTI (label_2/*.txt)"
        )
    return matches[0]


def _require_labels(reading: Reading, address: str) -> None:
    """A few images without a label file are background. Where most lack one, the labels are lost, not empty."""
    for split in {image.split for image in reading.images} or {None}:
        images = [image for image in reading.images if image.split == split]
        missing = sum(image.labels is None for image in images)
        if images and 2 * missing <= len(images):
            continue
        if split not in ("test", "unlisted") or len(images) == len(reading.images):
            which = f"{split} images" if split else "images"
            raise DataError(
                f"{missing} of {len(images)} {which} in {address} have no label file. "
                f"Looked for {reading.label_place}. Give an image without objects an empty label file"
            )
        reading.problems.append(Problem("unlabelled split", str(split), f"{missing} images have no labels; left out"))
        reading.images = [image for image in reading.images if image.split != split]


def _class_names(reading: Reading) -> tuple[str, ...]:
    """The format's own list if it has one; otherwise each class under its commonest spelling, sorted."""
    used = Counter(label.name for image in reading.images for label in image.labels or ())
    names: dict[str, str] = {}
    for name in (*reading.classes, *(name for name, _ in used.most_common())):
        names.setdefault(class_key(name), " ".join(name.split()))
    names.pop(_DONT_CARE, None)
    return tuple(names.values() if reading.classes else sorted(names.values(), key=class_key))


def _record(
    image: LabelledImage, version: str, size: tuple[int, int], numbering: dict[str, int], reading: Reading
) -> Record:
    width, height = size
    scale_x, scale_y = size if reading.normalised else (1, 1)
    if image.labels is None:
        reading.problems.append(Problem("no label file", image.key, "used as background"))
    kept: dict[tuple[tuple[float, ...], int], bool] = {}
    for label in image.labels or ():
        x1, y1, x2, y2 = label.box
        written = (x1 * scale_x, y1 * scale_y, x2 * scale_x, y2 * scale_y)
        box = (max(written[0], 0), max(written[1], 0), min(written[2], width), min(written[3], height))
        number = numbering.get(class_key(label.name), ANY_CLASS)
        if box[2] <= box[0] or box[3] <= box[1]:
            reading.problems.append(Problem("empty box", label.where, "no area inside the image; dropped"))
        elif (box, number) in kept:
            reading.problems.append(Problem("repeated box", label.where, "dropped"))
        else:
            if box != written and max(abs(a - b) for a, b in zip(box, written, strict=True)) > _ROUNDING:
                reading.problems.append(Problem("box leaves the image", label.where, "clipped"))
            kept[box, number] = label.difficult or number == ANY_CLASS
    boxes = np.array([box for box, _ in kept], dtype=np.float64).reshape(-1, 4)
    labels = np.array([number for _, number in kept], dtype=np.int64)
    ignored = np.array(list(kept.values()), dtype=np.bool_)
    return Record(image.key, version, image.split or "train", width, height, boxes, labels, ignored)
