"""Images and their boxes, held as a few flat arrays.

With no Python object for each image or box, Ray shares them between a node's workers without a copy, and a
forked loader does not dirty their pages by counting references.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self, overload

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]  # (n, 4): x1, y1, x2, y2
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]
Texts = NDArray[np.bytes_]

ANY_CLASS = -1

_PER_IMAGE = ("keys", "versions", "splits", "groups", "image_ids", "sizes")
_PER_BOX = ("boxes", "labels", "ignored", "difficult", "box_ids")


@dataclass(frozen=True, slots=True)
class Record:
    """One image, with its boxes in pixels of the upright picture. The arrays are read-only views."""

    key: str
    version: str
    split: str
    width: int
    height: int
    boxes: Boxes
    labels: NDArray[np.int64]  # ANY_CLASS for a region that is ignored for every class
    ignored: Mask
    group: str = ""  # the video or scene that it comes from
    difficult: tuple[int, ...] = ()  # the places of the ignored boxes that are one object each, and not a region

    @property
    def objects(self) -> Boxes:
        return self.boxes[~self.ignored]


@dataclass(frozen=True, eq=False)
class Columns:
    """Image `i` owns the boxes from `starts[i]` up to `starts[i + 1]`."""

    keys: Texts
    versions: Texts
    splits: Texts
    groups: Texts
    image_ids: Texts  # COCO's own, as JSON; empty for other formats
    sizes: NDArray[np.int64]  # (n, 2): width, height
    starts: Indices
    boxes: Boxes
    labels: NDArray[np.int64]
    ignored: Mask
    difficult: Mask
    box_ids: Texts

    def __post_init__(self) -> None:
        for column in vars(self).values():
            column.flags.writeable = False

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Columns":
        if isinstance(records, Records):
            return records.columns.take(records.rows)
        starts = starts_of([len(record.boxes) for record in records])
        return cls(
            keys=texts(record.key for record in records),
            versions=texts(record.version for record in records),
            splits=texts(record.split for record in records),
            groups=texts(record.group for record in records),
            image_ids=np.zeros(len(records), "S1"),
            sizes=np.array([(record.width, record.height) for record in records], np.int64),
            starts=starts,
            boxes=np.concatenate([record.boxes for record in records], dtype=np.float64),
            labels=np.concatenate([record.labels for record in records], dtype=np.int64),
            ignored=np.concatenate([record.ignored for record in records]),
            difficult=np.concatenate([np.isin(np.arange(len(record.boxes)), record.difficult) for record in records]),
            box_ids=np.zeros(starts[-1], "S1"),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def record(self, row: int) -> Record:
        own = slice(self.starts.item(row), self.starts.item(row + 1))
        return Record(
            text(self.keys.item(row)),
            self.versions.item(row).decode(),
            self.splits.item(row).decode(),
            self.sizes.item(row, 0),
            self.sizes.item(row, 1),
            self.boxes[own],
            self.labels[own],
            self.ignored[own],
            text(self.groups.item(row)),
            tuple(self.difficult[own].nonzero()[0].tolist()),
        )

    def for_each_box(self, per_image: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(per_image, np.diff(self.starts), axis=0)

    def box_rows(self, rows: Indices) -> Indices:
        """Where the boxes of these images are."""
        counts = self.starts[rows + 1] - self.starts[rows]
        return np.repeat(self.starts[rows] - (counts.cumsum() - counts), counts) + np.arange(counts.sum())

    def take(self, rows: Indices) -> Self:
        return self._select(rows, self.box_rows(rows), starts_of(np.diff(self.starts)[rows]))

    def keep_boxes(self, kept: Mask) -> Self:
        return self._select(np.arange(len(self)), np.flatnonzero(kept), starts_of(kept)[self.starts])

    def _select(self, rows: Indices, box_rows: Indices, starts: Indices) -> Self:
        return type(self)(
            starts=starts,
            **{name: getattr(self, name).take(rows, axis=0) for name in _PER_IMAGE},
            **{name: getattr(self, name).take(box_rows, axis=0) for name in _PER_BOX},
        )


@dataclass(frozen=True, eq=False)
class Records(Sequence[Record]):
    """Some rows of the columns. A Record is made when it is asked for."""

    columns: Columns
    rows: Indices

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> "Records": ...
    def __getitem__(self, index: int | slice) -> "Record | Records":
        if isinstance(index, slice):
            return Records(self.columns, self.rows[index])
        return self.columns.record(self.rows.item(index))

    def __iter__(self) -> Iterator[Record]:
        return map(self.columns.record, map(int, self.rows))


def starts_of(counts: Sequence[int] | NDArray[Any]) -> Indices:
    """Where each of some consecutive runs starts, and then where the last one ends."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


# A file name that is not UTF-8 reaches Python with lone surrogates, which must survive the trip.
def texts(values: Iterable[str]) -> Texts:
    """Pack strings into an array of UTF-8 bytes."""
    return np.array([value.encode(errors="surrogatepass") for value in values], np.bytes_)


def text(value: bytes) -> str:
    """Decode one item of `texts`."""
    return value.decode(errors="surrogatepass")


def strings(column: Texts) -> list[str]:
    """Decode a whole column of `texts`."""
    return [text(value) for value in column.tolist()]
