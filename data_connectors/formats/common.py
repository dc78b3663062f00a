"""What a format's reader is given and gives back, and the parsing that readers share."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from data_connectors.dataset import Problem
from data_connectors.errors import DataError
from data_connectors.images import is_image
from data_connectors.storage import Store, text_lines

# An image that is listed twice stays in the later of these: never in train, and in val where test repeats it.
SPLITS = ("train", "test", "val")
_SPLIT_ALIASES = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}


class Label(NamedTuple):
    name: str
    box: tuple[float, float, float, float]  # x1, y1, x2, y2
    where: str
    difficult: bool = False


@dataclass
class LabelledImage:
    key: str
    labels: list[Label] | None  # None when it has no label file
    split: str | None = None


@dataclass
class Reading:
    """A format's labels as they are written, before any cleaning."""

    images: list[LabelledImage]
    label_place: str  # where label files were looked for
    classes: Sequence[str] = ()  # where the format lists them
    normalised: bool = False  # boxes are fractions of the image's sides
    synthetic: bool = False
    problems: list[Problem] = field(default_factory=list)


class Files:
    """A store and its listing."""

    def __init__(self, store: Store, description: str | None = None) -> None:
        self.store = store
        self.description = description  # the YAML file, when the user named it in place of its folder
        self.versions = store.versions()
        self.keys = sorted(self.versions)

    @cached_property
    def images(self) -> list[str]:
        return [key for key in self.keys if is_image(key)]

    @cached_property
    def _by_folded_key(self) -> dict[str, str]:
        return {key.casefold(): key for key in self.keys}

    def find(self, *candidates: str) -> str | None:
        """The first of these keys that exists, in any letter case."""
        found = (key if key in self.versions else self._by_folded_key.get(key.casefold()) for key in candidates)
        return next(filter(None, found), None)

    def lines(self, key: str) -> Iterator[tuple[str, str]]:
        return text_lines(self.store, key)


def without_suffix(key: str) -> str:
    return key.rpartition(".")[0]


def file_name(key: str) -> str:
    return key.rpartition("/")[2]


def swap_folder(key: str, old: str, new: str) -> str:
    """`key` with its last folder called `old` renamed, or unchanged if it has none."""
    parts = key.split("/")
    places = [place for place, part in enumerate(parts[:-1]) if part.casefold() == old.casefold()]
    if places:
        parts[places[-1]] = new
    return "/".join(parts)


def split_name(word: str) -> str | None:
    word = _SPLIT_ALIASES.get(word.casefold(), word.casefold())
    return word if word in SPLITS else None


def split_of_folder(key: str) -> str | None:
    """The split that a folder on the way to `key` names, such as `valid` or `train2017`."""
    names = (split_name(folder.rstrip("0123456789")) for folder in key.split("/")[:-1])
    return next(filter(None, names), None)


def assign_splits(reading: Reading, members: dict[str, set[str]]) -> None:
    """Put each image in the split that lists it, or else in one that its folder names and that has no list."""
    if not any(members.values()):
        return
    for image in reading.images:
        splits = [split for split in SPLITS if image.key in members.get(split, ())]
        if splits:
            image.split = splits[-1]
        elif image.split is None or members.get(image.split):
            image.split = "unlisted"
            reading.problems.append(Problem("image in no split", image.key, "not used"))
        if len(splits) > 1:
            detail = f"listed in {' and '.join(splits)}; kept in {image.split} only"
            reading.problems.append(Problem("image in two splits", image.key, detail))


def numbers(fields: Sequence[str], where: str) -> list[float]:
    values = []
    for text in fields:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise DataError(f"{where}: '{text[:40]}' is not a number")
        values.append(value)
    return values


def corners(fields: Sequence[str], where: str) -> tuple[float, float, float, float]:
    x1, y1, x2, y2 = numbers(fields, where)
    return x1, y1, x2, y2
