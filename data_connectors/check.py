"""What a dataset holds, and everything that is wrong with it, down to the pixels."""

from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from data_connectors.dataset import ANY_CLASS, Boxes, Dataset, Problem
from data_connectors.errors import ImageError
from data_connectors.images import decode
from data_connectors.leaks import Twins, find_leaks
from data_connectors.likeness import signature
from data_connectors.records import Indices, starts_of, strings
from data_connectors.signatures import Signatures
from data_connectors.storage import Store

_COCO_AREAS = (32**2, 96**2)  # where small ends, and where large begins
_QUANTILES = {"min": 0, "p5": 0.05, "median": 0.5, "p95": 0.95, "max": 1}


class Inspection(NamedTuple):
    fault: str | None
    signature: bytes | None


Inspector = Callable[[Store, Sequence[str]], Sequence[Inspection]]


@dataclass(frozen=True)
class Findings:
    dataset: Dataset
    problems: list[Problem]  # the labels' and then the images'
    twins: list[Twins]

    def box_sizes(self) -> Boxes:
        """The width and height of every box that has a class."""
        columns = self.dataset.columns
        return (columns.boxes[:, 2:] - columns.boxes[:, :2])[columns.labels != ANY_CLASS]

    def boxes_per_image(self) -> Indices:
        columns = self.dataset.columns
        return np.diff(starts_of(columns.labels != ANY_CLASS)[columns.starts])

    def figures(self) -> dict[str, Any]:
        dataset, columns, sizes = self.dataset, self.dataset.columns, self.box_sizes()
        has_class = columns.labels != ANY_CLASS
        bands = np.bincount(np.digitize(sizes.prod(axis=1), _COCO_AREAS), minlength=3).tolist()
        return {
            "format": dataset.format,
            "images": len(columns),
            "boxes": len(sizes),
            "classes": dataset.box_counts(),
            "ignored_boxes": int((columns.ignored & has_class).sum()),
            "ignored_regions": int((~has_class).sum()),
            "background_images": int((self.boxes_per_image() == 0).sum()),
            "groups": len(np.unique(columns.groups)),
            "has_own_split": dataset.has_own_split,
            "splits": {name: _split_figures(dataset, name) for name in dataset.split_names},
            "box_sizes": {
                **dict(zip(("small", "medium", "large"), bands, strict=True)),
                "width": _spread(sizes[:, 0]),
                "height": _spread(sizes[:, 1]),
            },
            "problem_counts": dict(Counter(problem.kind for problem in self.problems)),
        }


def inspect_image(store: Store, key: str) -> Inspection:
    """Decode one image, and return its signature or the reason that it cannot be decoded."""
    try:
        return Inspection(None, signature(decode(store.read(key))))
    except ImageError as error:
        return Inspection(str(error), None)


def inspect_here(store: Store, keys: Sequence[str]) -> list[Inspection]:
    """Inspect the images `keys` on this machine's threads."""
    with ThreadPoolExecutor() as pool:  # decoding releases the interpreter's lock
        return list(pool.map(partial(inspect_image, store), keys))


def check(dataset: Dataset, inspect: Inspector = inspect_here) -> Findings:
    """Gather a dataset's label problems, damaged images and leaks. `inspect` decodes the images."""
    keys = strings(dataset.columns.keys) if dataset.has_images else []
    inspections = inspect(dataset.store, keys) if keys else []
    damaged = [
        Problem("damaged image", key, found.fault) for key, found in zip(keys, inspections, strict=True) if found.fault
    ]
    leaks = find_leaks(dataset.columns, Signatures.of(np.arange(len(keys)), [found.signature for found in inspections]))
    return Findings(dataset, [*dataset.problems, *damaged, *leaks.problems()], leaks.twins)


def _split_figures(dataset: Dataset, name: str) -> dict[str, Any]:
    rows, classes = dataset.split(name).rows, dataset.box_counts(name)
    groups = len(np.unique(dataset.columns.groups[rows]))
    return {"images": len(rows), "groups": groups, "boxes": sum(classes.values()), "classes": classes}


def _spread(lengths: Boxes) -> dict[str, float] | None:
    if not len(lengths):
        return None
    return dict(zip(_QUANTILES, np.quantile(lengths, list(_QUANTILES.values())).round(1).tolist(), strict=True))
