"""Read another detector's predictions for a dataset's val split, as JSON Lines in the form that `predict` writes."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from data_connectors.dataset import Dataset, Record, class_key
from data_connectors.errors import ImageError
from data_connectors.images import decode
from data_connectors.paths import fold, path_parts
from data_connectors.storage import Address, open_file, text_lines
from roadsight.documents import parse_json, validate
from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.evaluation.scores import list_classes

_log = logging.getLogger(__name__)


class _Detection(BaseModel):
    label: str
    score: FiniteFloat
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Prediction(BaseModel, title="a prediction with an image and its detections"):
    image: Annotated[str, Field(pattern=r"[^/\\.]")]
    width: int | None = None
    height: int | None = None
    detections: list[_Detection]


class _Line(NamedTuple):
    where: str
    path: list[str]  # from the file's name upwards
    prediction: _Prediction


def read_predictions(file: Address, dataset: Dataset, merge: Mapping[str, str]) -> Findings:
    """Lines for other images, and detections of other classes, are left out. `merge` renames classes."""
    by_name = defaultdict(list)
    for where, text in text_lines(*open_file(file)):
        prediction = validate(_Prediction, parse_json(text.encode(), f"{where} (one prediction to a line)"), where)
        path = _upwards(prediction.image)
        by_name[path[0]].append(_Line(where, path, prediction))

    numbers = {class_key(name): number for number, name in enumerate(dataset.classes)}
    numbers |= {class_key(old): numbers[class_key(new)] for old, new in merge.items() if class_key(new) in numbers}
    records, detections, unreadable, labels = [], [], [], set()
    taken: dict[str, str] = {}
    for record in dataset.split("val"):
        if (line := _line_for(record, by_name[_upwards(record.key)[0]])) is None:
            _require_damaged(record, dataset, file)
            unreadable.append(record.key)
            continue
        if (other := taken.setdefault(line.where, record.key)) != record.key:
            raise RoadsightError(f"{line.where}: '{line.prediction.image}' could be {other} or {record.key}")
        found = [(item, numbers.get(class_key(item.label))) for item in line.prediction.detections]
        labels |= {item.label for item, _ in found}
        rows = np.array([[*item.box, item.score, number] for item, number in found if number is not None]).reshape(
            -1, 6
        )
        if (rows[:, 2:4] < rows[:, :2]).any():
            raise RoadsightError(f"{line.where}: a box ends before it begins; boxes are x1, y1, x2, y2")
        records.append(record)
        detections.append(rows)

    unknown = sorted(label for label in labels if class_key(label) not in numbers)
    if labels and len(unknown) == len(labels):
        raise RoadsightError(f"{file} has {', '.join(unknown[:10])}, and none of {', '.join(dataset.classes)}")
    boxes, named = dataset.box_counts("val"), {numbers.get(class_key(label)) for label in labels}
    unnamed = {name: count for number, (name, count) in enumerate(boxes.items()) if count and number not in named}
    if unknown and 2 * sum(unnamed.values()) > sum(boxes.values()):
        raise RoadsightError(
            f"{file} has {', '.join(unknown[:10])}, and never names {list_classes(unnamed)}, which is most of val; "
            "rename its labels, or merge them in the baseline's `labels`"
        )
    if unknown:
        _log.warning("%s: left out the classes %s", file, ", ".join(unknown))
    return Findings(records, detections, dataset.classes, dataset.synthetic, tuple(unreadable))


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
    size = line.prediction.width or record.width, line.prediction.height or record.height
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
