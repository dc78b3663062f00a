"""Make one COCO dataset of the gathered sources, with the scales and directions that they lack."""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from data_connectors.augment.draws import Floats
from data_connectors.formats.common import DONT_CARE
from data_connectors.images import Pixels, decode, encode_jpeg, scaled_size

from .gathering import Picture
from .sources import CLASSES, SOURCES, UNKNOWN, Source
from .teacher import with_gaps_filled

_SIDE = 640
_SHEETS = {1: 0.12, 2: 1.0, 4: 1.0, 7: 1.0}  # close-ups along a side, and the fraction of them that is laid out so
_AERIAL_ZOOMS = {"kit-aerial": (0.8, 3.5), "lakeside": (0.6, 1.6)}
MIN_SIDE = 4


class Sample(NamedTuple):
    pixels: Pixels
    boxes: Floats
    names: list[str]

    def resized(self, width: int, height: int) -> "Sample":
        old_height, old_width, _ = self.pixels.shape
        interpolation = cv2.INTER_AREA if width < old_width else cv2.INTER_CUBIC
        pixels = np.asarray(cv2.resize(self.pixels, (width, height), interpolation=interpolation), np.uint8)
        return Sample(pixels, self.boxes * ([width / old_width, height / old_height] * 2), self.names)

    def turned(self) -> "Sample":
        """By a quarter, anticlockwise."""
        x1, y1, x2, y2 = self.boxes.T
        width = self.pixels.shape[1]
        return Sample(np.rot90(self.pixels).copy(), np.column_stack([y1, width - x2, y2, width - x1]), self.names)

    def cropped(self, left: int, top: int, side: int) -> "Sample":
        """A vehicle of which under half is left becomes an ignored region."""
        pixels = self.pixels[top : top + side, left : left + side]
        boxes = (self.boxes - [left, top] * 2).clip(0, pixels.shape[1::-1] * 2)
        is_whole = _areas(boxes) >= _areas(self.boxes) / 2
        return Sample(pixels, boxes, np.where(is_whole, self.names, UNKNOWN).tolist())


def assemble(work: Path, out: Path, val: str, left_out: str | None = None) -> None:
    """`val` and `left_out` are regular expressions that are searched for in each image's SOURCE/KEY."""
    makers: dict[str, list[Callable[[], Sample]]] = {"train": [], "val": []}
    for source in SOURCES:
        training = []
        for picture in with_gaps_filled(source, work):
            if re.search(val, f"{source.name}/{picture.origin}"):
                makers["val"].append(functools.partial(_read, work, picture))
            elif not (left_out and re.search(left_out, f"{source.name}/{picture.origin}")):
                training.append(picture)
        makers["train"] += _makers(work, source, training)
    for split, own in makers.items():
        _write(own, out, split)


def _makers(work: Path, source: Source, pictures: Sequence[Picture]) -> Iterator[Callable[[], Sample]]:
    random = np.random.default_rng(0)
    if source.view == "close":
        for side, fraction in _SHEETS.items():
            chosen = [picture for picture in pictures if random.random() < fraction]
            # Those of about one shape share a sheet, so that none is stretched much.
            chosen.sort(key=lambda picture: _aspect(picture) * random.uniform(0.85, 1.15))
            groups = (group for group in itertools.batched(chosen, side * side) if len(group) == side * side)
            yield from (functools.partial(_sheet, work, group, side) for group in groups)
        return
    for picture in [*pictures] * source.copies:
        if source.view == "above":
            zooms = _AERIAL_ZOOMS.get(source.name, (1, 1))
            yield functools.partial(_aerial, work, picture, zooms, random.spawn(1)[0])
        else:
            yield functools.partial(_read, work, picture)


def _read(work: Path, picture: Picture) -> Sample:
    return Sample(decode((work / picture.file).read_bytes()), np.reshape(picture.boxes, (-1, 4)), picture.names)


def _sheet(work: Path, pictures: Sequence[Picture], side: int) -> Sample:
    """A grid of close-ups, which shows their many kinds of vehicle at the sizes of road footage."""
    aspect = float(np.median([_aspect(picture) for picture in pictures]))
    width, height = (round(_SIDE / side * min(ratio, 1)) for ratio in (aspect, 1 / aspect))
    cells = [_read(work, picture).resized(width, height) for picture in pictures]
    rows = [np.hstack([cell.pixels for cell in row]) for row in itertools.batched(cells, side)]
    boxes = [cell.boxes + [place % side * width, place // side * height] * 2 for place, cell in enumerate(cells)]
    return Sample(np.vstack(rows), np.concatenate(boxes), [name for cell in cells for name in cell.names])


def _aerial(work: Path, picture: Picture, zooms: tuple[float, float], random: np.random.Generator) -> Sample:
    """A part of the frame, from another height and in any of four directions."""
    zoom = float(np.exp(random.uniform(*np.log(zooms))))
    sample = _read(work, picture).resized(*scaled_size(*picture.size, zoom))
    height, width, _ = sample.pixels.shape
    centre = random.choice(sample.boxes[:, :2]) if len(sample.boxes) else random.random(2) * (width, height)
    left, top = (centre - _SIDE * random.random(2)).clip(0, [max(width - _SIDE, 0), max(height - _SIDE, 0)])
    sample = sample.cropped(int(left), int(top), _SIDE)
    for _ in range(random.integers(4)):
        sample = sample.turned()
    return sample


def _write(makers: Sequence[Callable[[], Sample]], out: Path, split: str) -> None:
    folder, categories = out / "images" / split, [*CLASSES, DONT_CARE]
    folder.mkdir(parents=True)

    def save(number: int) -> tuple[Floats, list[str]]:
        sample = makers[number]()
        (folder / f"{split}{number}.jpg").write_bytes(encode_jpeg(sample.pixels))
        return sample.boxes, sample.names

    annotations = []
    with ThreadPoolExecutor() as writers:
        for number, (boxes, names) in enumerate(writers.map(save, range(len(makers)))):
            for (x1, y1, x2, y2), name in zip(boxes.tolist(), names, strict=True):
                if (side := min(x2 - x1, y2 - y1)) >= 1:
                    category = categories.index(DONT_CARE if name == UNKNOWN or side < MIN_SIDE else name)
                    annotations.append(
                        {"image_id": number, "category_id": category, "bbox": [x1, y1, x2 - x1, y2 - y1]}
                    )
    content = {
        "categories": [{"id": number, "name": name} for number, name in enumerate(categories)],
        "images": [{"id": number, "file_name": f"{split}{number}.jpg"} for number in range(len(makers))],
        "annotations": annotations,
    }
    (out / "annotations").mkdir(exist_ok=True)
    (out / f"annotations/instances_{split}.json").write_text(json.dumps(content))


def _aspect(picture: Picture) -> float:
    return picture.size[0] / picture.size[1]


def _areas(boxes: Floats) -> Floats:
    return (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
