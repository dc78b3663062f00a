"""A labelled dataset in memory, whatever format it came from."""

import functools
import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from data_connectors.errors import DataError
from data_connectors.paths import fold
from data_connectors.problems import Problem, Problems
from data_connectors.records import ANY_CLASS, Boxes, Columns, Record, Records, strings, texts
from data_connectors.storage import Store

__all__ = ["ANY_CLASS", "Boxes", "Dataset", "Problem", "Record", "class_key"]


@dataclass(frozen=True, eq=False)
class Dataset:
    store: Store
    format: str
    classes: tuple[str, ...]
    columns: Columns
    problems: Problems
    synthetic: bool
    has_own_split: bool
    has_own_groups: bool  # they were stated, and not guessed from the images' names
    has_images: bool  # False for labels that come without any of their images
    class_ids: dict[str, int | str]  # COCO's own, by class_key
    description: str | None = None  # the key of the file that was given as DATA, if one was

    @property
    def records(self) -> Records:
        return Records(self.columns, np.arange(len(self.columns)))

    @property
    def split_names(self) -> list[str]:
        present = strings(np.unique(self.columns.splits))
        return [name for name in ("train", "val", "test", "unlisted") if name in present]

    def split(self, name: str) -> Records:
        if name == "all":
            return self.records
        rows = np.flatnonzero(self.columns.splits == texts([name]))
        if not len(rows):
            raise DataError(f"{self.store.address} has no '{name}' split; it has: {', '.join(self.split_names)}")
        return Records(self.columns, rows)

    def held_out(self) -> tuple[str, ...]:
        """The keys that were taken for validation because the data has no such split of its own."""
        return () if self.has_own_split else tuple(strings(self.columns.keys[self.columns.splits == b"val"]))

    def validating_on(self, keys: Collection[str]) -> Self:
        columns = self.columns.take(np.flatnonzero(np.isin(self.columns.keys, texts(keys))))
        return replace(self, columns=replace(columns, splits=np.full(len(columns), b"val")))

    def box_counts(self, split: str = "all") -> dict[str, int]:
        """Labelled boxes of each class, the difficult ones included."""
        labels = self.columns.labels[self.columns.box_rows(self.split(split).rows)]
        counts = np.bincount(labels[labels != ANY_CLASS], minlength=len(self.classes))
        return dict(zip(self.classes, counts.tolist(), strict=True))

    def spelling(self, name: str) -> str | None:
        """This dataset's name for a class, where it has that class."""
        return next((known for known in self.classes if class_key(known) == class_key(name)), None)

    def with_classes(self, names: Sequence[str]) -> Self:
        """Number the classes as in `names`. Objects of any other class become ignored regions."""
        return self.renamed(self.classes, names)

    def renamed(self, new_names: Sequence[str], classes: Sequence[str]) -> Self:
        """Call each class by its new name, and number it as in `classes`. One that is not there is ignored."""
        places = {class_key(name): place for place, name in enumerate(classes)}
        # The last entry serves the index ANY_CLASS.
        renumber = np.array([*(places.get(class_key(name), ANY_CLASS) for name in new_names), ANY_CLASS])
        labels = renumber[self.columns.labels]
        columns = replace(self.columns, labels=labels, ignored=self.columns.ignored | (labels == ANY_CLASS))
        return replace(self, classes=tuple(classes), columns=columns)

    def fingerprint(self) -> str:
        """Changes with any class, label, split, group or image file."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for name in ("keys", "versions", "splits", "groups"):
            digest.update(b"\0".join(getattr(self.columns, name).tolist()))
        for name in ("starts", "boxes", "labels", "ignored"):
            digest.update(np.ascontiguousarray(getattr(self.columns, name)).ravel().data)
        digest.update(np.flatnonzero(self.columns.difficult).data)
        return digest.hexdigest()


@functools.lru_cache(maxsize=4096)
def class_key(name: str) -> str:
    """What `car`, `Car` and `car ` have in common."""
    return fold(" ".join(name.split()))
