"""A labelled dataset in memory, whatever format it came from."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from data_connectors.errors import DataError
from data_connectors.storage import Store

Boxes = NDArray[np.float64]  # (n, 4): x1, y1, x2, y2

ANY_CLASS = -1


class Problem(NamedTuple):
    """Something that reading repaired or left out."""

    kind: str
    where: str
    detail: str


@dataclass(frozen=True, slots=True)
class Record:
    """One image, with its boxes in pixels of the upright picture."""

    key: str
    version: str
    split: str
    width: int
    height: int
    boxes: Boxes
    labels: NDArray[np.int64]  # ANY_CLASS for a region that is ignored for every class
    ignored: NDArray[np.bool_]

    @property
    def objects(self) -> Boxes:
        return self.boxes[~self.ignored]


@dataclass(frozen=True)
class Dataset:
    store: Store
    format: str
    classes: tuple[str, ...]
    records: tuple[Record, ...]
    problems: tuple[Problem, ...]
    synthetic: bool
    has_own_split: bool

    def split(self, name: str) -> list[Record]:
        records = [record for record in self.records if name in (record.split, "all")]
        if not records:
            present = ", ".join(sorted({record.split for record in self.records}))
            raise DataError(f"{self.store.address} has no '{name}' split; it has: {present}")
        return records

    def held_out(self) -> tuple[str, ...]:
        """The keys that were taken for validation because the data has no such split of its own."""
        return () if self.has_own_split else tuple(record.key for record in self.records if record.split == "val")

    def validating_on(self, keys: Collection[str]) -> Self:
        records = (replace(record, split="val") for record in self.records if record.key in keys)
        return replace(self, records=tuple(records))

    def box_counts(self, records: Sequence[Record] | None = None) -> dict[str, int]:
        """Labelled boxes of each class, the difficult ones included."""
        labels = np.concatenate([record.labels for record in records or self.records])
        counts = np.bincount(labels[labels != ANY_CLASS], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def spelling(self, name: str) -> str | None:
        """This dataset's name for a class, where it has that class."""
        return next((known for known in self.classes if class_key(known) == class_key(name)), None)

    def with_classes(self, names: Sequence[str]) -> Self:
        """Number the classes as in `names`. Objects of any other class become ignored regions."""
        places = {class_key(name): place for place, name in enumerate(names)}
        # The last entry serves the index ANY_CLASS.
        renumber = np.array([*(places.get(class_key(name), ANY_CLASS) for name in self.classes), ANY_CLASS])
        records = []
        for record in self.records:
            labels = renumber[record.labels]
            records.append(replace(record, labels=labels, ignored=record.ignored | (labels == ANY_CLASS)))
        return replace(self, classes=tuple(names), records=tuple(records))

    def fingerprint(self) -> str:
        """Changes with any class, label, split or image file."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for record in self.records:
            digest.update(repr((record.key, record.version, record.split, len(record.boxes))).encode())
            for array in (record.boxes, record.labels, record.ignored):
                digest.update(array.tobytes())
        return digest.hexdigest()


def class_key(name: str) -> str:
    """What `car`, `Car` and `car ` have in common."""
    return " ".join(name.split()).casefold()
