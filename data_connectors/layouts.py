"""Compare images by where their boxes lie. That tells a copy from another frame of a still camera."""

import numpy as np
from numpy.typing import NDArray

from data_connectors.records import Boxes, Columns, Indices, Record

Keys = NDArray[np.float64]  # (n, 2)

MIN_IOU, MIN_SHARED_FRACTION = 0.7, 0.8
_KEY_TOLERANCE = 2e-3  # for boxes that were rounded to whole pixels


def layout_keys(columns: Columns) -> Keys:
    """Two numbers for each image that stay when it is resized, mirrored or turned. They are 0 if it has no boxes."""
    sizes, counts = columns.for_each_box(columns.sizes), np.diff(columns.starts)
    low, high = columns.boxes[:, :2] / sizes - 0.5, columns.boxes[:, 2:] / sizes - 0.5
    owners = columns.for_each_box(np.arange(len(columns)))
    distances, diagonals = (
        np.bincount(owners, np.hypot(*sides.T), len(columns)) / np.maximum(counts, 1)
        for sides in ((low + high) / 2, high - low)
    )
    return np.column_stack([counts + distances, diagonals])


def same_layouts(keys: Keys, rows: Indices) -> Indices:
    """The rows whose keys are nearly another's. The closest pairs come first."""
    rows = rows[keys[rows, 0] > 0]
    rows = rows[np.argsort(keys[rows, 0], kind="stable")]
    gaps = np.abs(np.diff(keys[rows], axis=0)).max(axis=1)
    closest = np.argsort(gaps, kind="stable")[: int((gaps <= _KEY_TOLERANCE).sum())]
    paired = np.column_stack([rows[closest], rows[closest + 1]]).ravel()
    return paired[np.sort(np.unique(paired, return_index=True)[1])]


def show_same_objects(record: Record, other: Record, orientation: int) -> bool:
    """Whether most boxes of both lie in the same places, once `other` is brought into that orientation."""
    counts = len(record.boxes), len(other.boxes)
    needed = MIN_SHARED_FRACTION * sum(counts) / 2
    if not 0 < needed <= min(counts):
        return False
    boxes, others = _fractions(record, 0)[:, None], _fractions(other, orientation)[None]
    overlap = (np.minimum(boxes[..., 2:], others[..., 2:]) - np.maximum(boxes[..., :2], others[..., :2])).clip(0)
    shared = overlap.prod(axis=-1)
    matches = shared >= MIN_IOU * (_areas(boxes) + _areas(others) - shared)
    return bool(min(matches.any(axis=0).sum(), matches.any(axis=1).sum()) >= needed)


def _fractions(record: Record, orientation: int) -> Boxes:
    corners = record.boxes.reshape(-1, 2, 2) / (record.width, record.height)
    corners = np.sort(np.where([orientation & 1, orientation & 2], 1 - corners, corners), axis=1)
    return (corners[..., ::-1] if orientation & 4 else corners).reshape(-1, 4)


def _areas(boxes: Boxes) -> NDArray[np.float64]:
    return (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1)
