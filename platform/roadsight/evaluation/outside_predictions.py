"""Match another detector's prediction file to a dataset's val split."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from data_connectors.dataset import Dataset, Record, class_key
from data_connectors.errors import ImageError
from data_connectors.images import decode
from data_connectors.paths import fold, path_parts
from data_connectors.storage import Address
from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.evaluation.scores import list_classes
from roadsight.inference.detections import Detections
from roadsight.inference.prediction_files import read_detections

_log = logging.getLogger(__name__)


class _Line(NamedTuple):
    where: str
    path: list[str]  # from the file's name upwards
    detections: Detections


def read_predictions(file: Address, dataset: Dataset, merge: Mapping[str, str]) -> Findings:
    """Find each val image's line in a prediction file, and give its objects the dataset's class numbers.

    Lines for other images, and detections of other classes, are left out. `merge` renames classes.
    """
    by_name = defaultdict(list)
    for where, detections in read_detections(file):
        path = _upwards(detections.image)
        by_name[path[0]].append(_Line(where, path, detections))

    numbers = {class_key(name): number for number, name in enumerate(dataset.classes)}
    numbers |= {class_key(old): numbers[class_key(new)] for old, new in merge.items() if class_key(new) in numbers}
    records, found, unreadable = [], [], []
    labels: set[str] = set()
    taken: dict[str, str] = {}
    for record in dataset.split("val"):
        if (line := _line_for(record, by_name[_upwards(record.key)[0]])) is None:
            _require_damaged(record, dataset, file)
            unreadable.append(record.key)
            continue
        if (other := taken.setdefault(line.where, record.key)) != record.key:
            raise RoadsightError(f"{line.where}: '{line.detections.image}' could be {other} or {record.key}")
        names = [line.detections.classes[label] for label in line.detections.labels]
        labels.update(names)
        renumbered = np.array([numbers.get(class_key(name), -1) for name in names], np.int64)
        records.append(record)
        found.append(replace(line.detections, labels=renumbered, classes=tuple(dataset.classes)).take(renumbered >= 0))

    _check_labels(labels, numbers, dataset, file)
    return Findings(records, found, dataset.classes, dataset.synthetic, tuple(unreadable))


def _check_labels(labels: set[str], numbers: Mapping[str, int], dataset: Dataset, file: Address) -> None:
    """Refuse a file that seems to have other names for the dataset's classes."""
    unknown = sorted(label for label in labels if class_key(label) not in numbers)
    if not unknown:
        return
    if len(unknown) == len(labels):
        raise RoadsightError(f"{file} has {', '.join(unknown[:10])}, and none of {', '.join(dataset.classes)}")
    boxes = dataset.box_counts("val")
    named = {numbers.get(class_key(label)) for label in labels}
    unnamed = {name: count for number, (name, count) in enumerate(boxes.items()) if count and number not in named}
    if 2 * sum(unnamed.values()) > sum(boxes.values()):
        raise RoadsightError(
            f"{file} has {', '.join(unknown[:10])}, and never names {list_classes(unnamed)}, which is most of val; "
            "rename its labels, or merge them in the baseline's `labels`"
        )
    _log.warning("%s: left out the classes %s", file, ", ".join(unknown))


def _upwards(path: str) -> list[str]:
    return [fold(part) for part in reversed(path_parts(path))]


def _line_for(record: Record, namesakes: Sequence[_Line]) -> _Line | None:
    """Of the lines with the image's file name, the one whose folders agree the furthest."""
    if not namesakes:
        return None
    path = _upwards(record.key)
    depths = [sum(takewhile(bool, map(str.__eq__, line.path, path))) for line in namesakes]
    line, *twins = (line for line, depth in zip(namesakes, depths, strict=True) if depth == max(depths))
    if twins:
        raise RoadsightError(f"{line.where} and {twins[0].where} could both be for {record.key}")
    size = line.detections.width or record.width, line.detections.height or record.height
    if size != (record.width, record.height):
        raise RoadsightError(
            f"{line.where} is for an image of {size[0]}x{size[1]}, and {record.key} is {record.width}x{record.height}"
        )
    return line


def _require_damaged(record: Record, dataset: Dataset, file: Address) -> None:
    """The trained rows leave out an image that cannot be decoded, so the file may too."""
    try:
        decode(dataset.store.read(record.key))
    except ImageError:
        return
    raise RoadsightError(f"{file} has no line for the val image {record.key}; one with nothing in it needs a line too")
