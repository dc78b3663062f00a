"""KITTI's object benchmark: `image_2` beside `label_2`."""

from data_connectors.errors import DataError
from data_connectors.formats.common import (
    Files,
    Label,
    LabelledImage,
    Reading,
    assign_splits,
    corners,
    file_name,
    split_name,
    split_of_folder,
    swap_folder,
    without_suffix,
)


def recognise(files: Files) -> bool:
    return any(_label_file(files, key) for key in _left_camera(files))


def read(files: Files) -> Reading:
    def read_image(key: str) -> LabelledImage:
        label_file = _label_file(files, key)
        labels = [_label(*line) for line in files.lines(label_file)] if label_file else None
        return LabelledImage(key, labels, split_of_folder(key))

    # KITTI's `testing` folder has no labels at all: its images are not background.
    folders = {key.rpartition("/")[0] for key in _left_camera(files) if _label_file(files, key)}
    images = [key for key in _left_camera(files) if not folders or key.rpartition("/")[0] in folders]
    reading = Reading(files.store.map(read_image, images), "label_2/NAME.txt, for images in image_2")
    assign_splits(reading, _listed(files, images))
    return reading


def _left_camera(files: Files) -> list[str]:
    return [key for key in files.images if "image_2" in key.lower().split("/")]


def _label_file(files: Files, image: str) -> str | None:
    return files.find(swap_folder(f"{without_suffix(image)}.txt", "image_2", "label_2"))


def _label(where: str, line: str) -> Label:
    fields = line.rstrip(",").split()
    if len(fields) not in (15, 16):
        raise DataError(f"{where}: a KITTI row has 15 fields, and this one has {len(fields)}")
    return Label(fields[0], corners(fields[4:8], where), where)


def _listed(files: Files, images: list[str]) -> dict[str, set[str]]:
    """The usual `ImageSets/train.txt` and `val.txt`. The numbers in `test.txt` mean the unlabelled folder."""
    members = {}
    for key in files.keys:
        split = split_name(without_suffix(file_name(key)))
        if key.lower().endswith(".txt") and split in ("train", "val"):
            stems = {line for _, line in files.lines(key)}
            members[split] = {image for image in images if without_suffix(file_name(image)) in stems}
    return members
