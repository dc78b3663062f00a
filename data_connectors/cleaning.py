"""Read one image's size and labels, and repair what can be repaired, the same way for every format."""

import functools
import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from data_connectors.dataset import class_key
from data_connectors.errors import ImageError, LabelError
from data_connectors.formats.common import Box, Label, LabelledImage, Sheet, bad_label
from data_connectors.formats.files import Files
from data_connectors.images import read_size
from data_connectors.problems import Problem
from data_connectors.records import Boxes, Mask, Texts

_ROUNDING = 0.01  # pixels by which a box written as fractions may pass the edge unremarked
MAX_CLASS_NAME_LENGTH = 256
_SIZE_TOLERANCE = 0.01  # of a side, within which two sizes or shapes are the same
MIN_STATED_SIDE = 32  # anything smaller stands in for a size that the tool did not know

OUTSIDE = "box outside the image"


class Mismatch(NamedTuple):
    """An image that is not of the size that its labels state. Its boxes may count in either."""

    stated: tuple[int, int]
    boxes: int
    beyond_real: int  # boxes that fit only the stated size
    beyond_stated: int
    scaled: "CleanImage | None"  # with the boxes scaled from the stated size, if that has the same shape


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
    mismatch: Mismatch | None = None


def clean(files: Files, image: LabelledImage, normalised: bool) -> CleanImage:
    """Parse one image's labels into boxes in pixels, noting each problem. `normalised` labels are fractions."""
    result = CleanImage(image.key, image.source, image.split, image.group, image.id)
    sheet = None
    try:
        sheet = image.sheet() if callable(image.sheet) else image.sheet
    except LabelError as error:
        result.problems.append(bad_label(error, image.source or image.key))
    result.size = size = _size(files, image, sheet.size if sheet else None, result.problems)
    if not (size and sheet):
        return result
    if sheet.size and sheet.size != size:
        sheet.rows = list(sheet.rows)
        result.mismatch = _mismatch(result, sheet, sheet.size, size)
    return _with_boxes(result, sheet, size, size if normalised else None)


def by_split(images: Sequence[CleanImage]) -> dict[str | None, list[CleanImage]]:
    """Group images by the split that the data gives them, if any."""
    members = defaultdict(list)
    for image in images:
        members[image.split].append(image)
    return members


def some_of(some: int, total: int, split: str | None) -> str:
    """Phrase a count, as in "3 of 40 val images"."""
    return f"{some} of {total} {split or ''}".rstrip() + " images"


def _with_boxes(
    image: CleanImage, sheet: Sheet[Any], size: tuple[int, int], scale: tuple[float, float] | None
) -> CleanImage:
    if kept := _labels(sheet, size, scale, image.problems):
        names, _, ignored, ids, difficult = zip(*kept.values(), strict=True)
        image.names = list(map(tidy_name, names))
        image.boxes = np.array([box for _, box in kept], np.float64)
        image.ignored, image.box_ids = np.array(ignored, np.bool_), np.array(ids, np.bytes_)
        image.difficult = np.array(difficult, np.bool_)
    return image


def _mismatch(image: CleanImage, sheet: Sheet[Any], stated: tuple[int, int], real: tuple[int, int]) -> Mismatch:
    corners = []
    for row in sheet.rows:
        with suppress(LabelError):  # reported as the boxes are cleaned
            corners += [label.box[2:]] if (label := sheet.parse(row)) else []
    ends = np.array(corners).reshape(-1, 2) / (1 + _SIZE_TOLERANCE) - 1
    fits_real, fits_stated = (ends <= real).all(axis=1), (ends <= stated).all(axis=1)
    scale = real[0] / stated[0], real[1] / stated[1]
    if min(stated) < MIN_STATED_SIDE or np.allclose(scale, 1, atol=_SIZE_TOLERANCE):
        return Mismatch(stated, len(ends), 0, len(ends), None)
    is_same_shape = math.isclose(*scale, rel_tol=_SIZE_TOLERANCE + 1 / min(real))
    scaled = _with_boxes(replace(image, problems=[]), sheet, real, scale) if is_same_shape else None
    return Mismatch(
        stated, len(ends), int((fits_stated & ~fits_real).sum()), int((fits_real & ~fits_stated).sum()), scaled
    )


@functools.lru_cache(maxsize=4096)  # which also makes the boxes of a class share one string
def tidy_name(name: str) -> str:
    """Strip a class name, and reduce each run of white space to one space."""
    return " ".join(name.split())


def _size(
    files: Files, image: LabelledImage, stated: tuple[int, int] | None, problems: list[Problem]
) -> tuple[int, int] | None:
    if image.key not in files.stamps:
        if files.images or not stated:
            problems.append(Problem("image missing", str(image.source), f"no image is called '{image.key}'; left out"))
        return None if files.images else stated
    try:
        return read_size(files.store, image.key)
    except ImageError as error:
        problems.append(Problem("unreadable image", image.key, f"{error}; left out"))
        return None


def _labels(
    sheet: Sheet[Any], size: tuple[int, int], scale: tuple[float, float] | None, problems: list[Problem]
) -> dict[tuple[str, Box], Label]:
    """The usable labels, each under its class and its box in pixels."""
    width, height = size
    kept: dict[tuple[str, Box], Label] = {}
    for row in sheet.rows:
        try:
            if (label := sheet.parse(row)) is None:
                continue
            if not 0 < len(kind := class_key(label.name)) <= MAX_CLASS_NAME_LENGTH:
                raise LabelError(f"a class needs a name, of at most {MAX_CLASS_NAME_LENGTH} characters")
        except LabelError as error:
            problems.append(bad_label(error, sheet.where(row)))
            continue
        x1, y1, x2, y2 = box = label.box
        if scale:
            x1, y1, x2, y2 = box = x1 * scale[0], y1 * scale[1], x2 * scale[0], y2 * scale[1]
        overhang = 0.0
        if not (0 <= x1 < x2 <= width and 0 <= y1 < y2 <= height):
            overhang = max(-x1, -y1, x2 - width, y2 - height)
            box = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
            if not (box[0] < box[2] and box[1] < box[3]):
                fault = OUTSIDE if x1 < x2 and y1 < y2 else "empty box"
                problems.append(Problem(fault, sheet.where(row), "no area inside the image; dropped"))
                continue
        if kept.setdefault((kind, box), label) is not label:
            problems.append(Problem("repeated box", sheet.where(row), "dropped"))
        elif overhang > _ROUNDING:
            problems.append(Problem("box leaves the image", sheet.where(row), "clipped"))
    return kept
