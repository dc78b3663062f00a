"""Read one image's size and labels, and repair what can be repaired, the same way for every format."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from data_connectors.dataset import class_key
from data_connectors.errors import ImageError, LabelError
from data_connectors.formats.common import Box, Label, LabelledImage, Sheet, bad_label
from data_connectors.formats.files import Files
from data_connectors.images import read_size
from data_connectors.problems import Problem
from data_connectors.records import Boxes, Mask, Texts

_ROUNDING = 0.01  # pixels by which a box written as fractions may pass the edge unremarked
_LONGEST_CLASS_NAME = 256


@dataclass(slots=True)
class CleanImage:
    key: str
    source: str | None
    split: str | None
    group: str | None
    id: bytes
    size: tuple[int, int] | None = None  # None for an image that is left out
    names: list[str] = field(default_factory=list)
    boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))
    ignored: Mask = field(default_factory=lambda: np.empty(0, np.bool_))
    difficult: Mask = field(default_factory=lambda: np.empty(0, np.bool_))
    box_ids: Texts = field(default_factory=lambda: np.empty(0, np.bytes_))
    problems: list[Problem] = field(default_factory=list)


def clean(files: Files, image: LabelledImage, normalised: bool) -> CleanImage:
    result = CleanImage(image.key, image.source, image.split, image.group, image.id)
    sheet = None
    try:
        sheet = image.sheet() if callable(image.sheet) else image.sheet
    except LabelError as error:
        result.problems.append(bad_label(error, image.source or image.key))
    result.size = _size(files, image, sheet.size if sheet else None, result.problems)
    if result.size and sheet and (kept := _labels(sheet, result.size, normalised, result.problems)):
        names, _, ignored, ids, difficult = zip(*kept.values(), strict=True)
        result.names = list(map(tidy_name, names))
        result.boxes = np.array([box for _, box in kept], np.float64)
        result.ignored, result.box_ids = np.array(ignored, np.bool_), np.array(ids, np.bytes_)
        result.difficult = np.array(difficult, np.bool_)
    return result


@functools.lru_cache(maxsize=4096)  # which also makes the boxes of a class share one string
def tidy_name(name: str) -> str:
    return " ".join(name.split())


def _size(
    files: Files, image: LabelledImage, stated: tuple[int, int] | None, problems: list[Problem]
) -> tuple[int, int] | None:
    if image.key not in files.stamps:
        if files.images or not stated:
            problems.append(Problem("image missing", str(image.source), f"no image is called '{image.key}'; left out"))
        return None if files.images else stated
    try:
        size = read_size(files.store, image.key)
    except ImageError as error:
        problems.append(Problem("unreadable image", image.key, f"{error}; left out"))
        return None
    if stated and stated != size:
        detail = "its labels say {}x{} and it is {}x{}, so its boxes may be misplaced".format(*stated, *size)
        problems.append(Problem("image of another size", image.key, detail))
    return size


def _labels(
    sheet: Sheet[Any], size: tuple[int, int], normalised: bool, problems: list[Problem]
) -> dict[tuple[str, Box], Label]:
    """The usable labels, each under its class and its box in pixels."""
    width, height = size
    kept: dict[tuple[str, Box], Label] = {}
    for row in sheet.rows:
        try:
            if (label := sheet.parse(row)) is None:
                continue
            if not 0 < len(kind := class_key(label.name)) <= _LONGEST_CLASS_NAME:
                raise LabelError(f"a class needs a name, of at most {_LONGEST_CLASS_NAME} characters")
        except LabelError as error:
            problems.append(bad_label(error, sheet.where(row)))
            continue
        x1, y1, x2, y2 = box = label.box
        if normalised:
            x1, y1, x2, y2 = box = x1 * width, y1 * height, x2 * width, y2 * height
        overhang = 0.0
        if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
            overhang = max(-x1, -y1, x2 - width, y2 - height)
            box = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
            if not (box[0] < box[2] and box[1] < box[3]):
                problems.append(Problem("empty box", sheet.where(row), "no area inside the image; dropped"))
                continue
        if kept.setdefault((kind, box), label) is not label:
            problems.append(Problem("repeated box", sheet.where(row), "dropped"))
        elif overhang > _ROUNDING:
            problems.append(Problem("box leaves the image", sheet.where(row), "clipped"))
    return kept
