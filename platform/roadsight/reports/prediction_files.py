"""Predictions as JSON Lines or as COCO results."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypedDict

from pydantic import BaseModel, ConfigDict

from data_connectors.dataset import class_key
from data_connectors.storage import Address, Store, read_file
from roadsight.documents import parse_json, validate
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Prediction

Encoder = Callable[[Iterable[Prediction]], Iterator[str]]

_Id = int | str

# Exactly what we write: these keys in this order, with our spacing and our rounding.
_TEXT, _PIXELS, _SCORE = r'"(?:[^"\\]|\\.)*+"', r"-?\d+\.\d\d?", r"(?:\d\.\d{1,5}|\de-05)"
_BOX, _ID = rf"\[{_PIXELS}(?:, {_PIXELS}){{3}}\]", rf"(?:-?\d+|{_TEXT})"
_DETECTION = rf'\{{"label": {_TEXT}, "score": {_SCORE}, "box": {_BOX}\}}'
_JSON_LINE = re.compile(
    rf'\{{"image": {_TEXT}, "width": \d+, "height": \d+, "detections": \[(?:{_DETECTION}(?:, )?)*+\]'
    r'(?:, "frame": \d+, "seconds": [-\d.]+)?\}\n'
)
_COCO_LINE = re.compile(rf'[][]\n|\{{"image_id": {_ID}, "category_id": {_ID}, "bbox": {_BOX}, "score": {_SCORE}\}},?\n')
_LINES_BY_START = {b'{"image": ': _JSON_LINE, b'[\n{"image_id": ': _COCO_LINE, b"[\n]\n": _COCO_LINE}


def is_own_results(store: Store, key: str) -> bool:
    """Whether replacing the file would lose nothing but what `predict` wrote."""
    head = store.read(key, first_bytes=64)
    pattern = next((pattern for start, pattern in _LINES_BY_START.items() if head.startswith(start)), None)
    if pattern is None:
        return not head
    with store.on_disk(key) as path, path.open(encoding="latin-1", newline="\n") as lines:
        return all(map(pattern.fullmatch, lines))


def json_lines(predictions: Iterable[Prediction]) -> Iterator[str]:
    return (f"{json.dumps(prediction)}\n" for prediction in predictions)


class _Image(TypedDict):
    id: _Id
    file_name: str


class _Category(TypedDict):
    id: _Id
    name: str


class _Ids(BaseModel):
    model_config = ConfigDict(title="a COCO ground-truth object")

    images: list[_Image]
    categories: list[_Category]


class CocoResults:
    """An image's id is its name, or a frame's number, and classes count from 1, unless `truth` says otherwise."""

    def __init__(self, classes: Sequence[str], keys: Sequence[str], truth: Address | None) -> None:
        self._categories: dict[str, _Id] = {name: number for number, name in enumerate(classes, 1)}
        self._images: dict[str, _Id] = {}
        if truth:
            ids = validate(_Ids, parse_json(read_file(truth), truth), truth)
            known = {class_key(item["name"]): item["id"] for item in ids.categories}
            self._categories = {name: known[class_key(name)] for name in classes if class_key(name) in known}
            if not self._categories:
                raise RoadsightError(f"{truth} has none of the model's classes: {', '.join(classes)}")
            self._images = _image_ids(keys, ids.images, truth)

    def __call__(self, predictions: Iterable[Prediction]) -> Iterator[str]:
        yield "["
        for place, result in enumerate(result for prediction in predictions for result in self._results(prediction)):
            yield f"{',' * bool(place)}\n{json.dumps(result)}"
        yield "\n]\n"

    def _results(self, prediction: Prediction) -> Iterator[dict[str, Any]]:
        image = prediction.get("frame", self._images.get(prediction["image"], prediction["image"]))
        for detection in prediction["detections"]:
            if (category := self._categories.get(detection["label"])) is not None:
                x1, y1, x2, y2 = detection["box"]
                box = [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)]
                yield {"image_id": image, "category_id": category, "bbox": box, "score": detection["score"]}


def _image_ids(keys: Sequence[str], images: Sequence[_Image], truth: Address) -> dict[str, _Id]:
    """A key and a `file_name` are the same image if one path ends with the other."""
    namesakes = defaultdict(list)
    for image in images:
        path = image["file_name"].replace("\\", "/")
        namesakes[path.rpartition("/")[2]].append((f"/{path}", image["id"]))
    ids: dict[str, _Id] = {}
    for key in keys:
        alike = namesakes[key.rpartition("/")[2]]
        matches = [id for path, id in alike if path.endswith(f"/{key}") or f"/{key}".endswith(path)]
        if len(matches) != 1:
            raise RoadsightError(f"{truth} lists {len(matches) or 'no'} images that could be {key}")
        ids[key] = matches[0]
    if len(set(ids.values())) < len(ids):
        raise RoadsightError(f"several of the images have the same file_name in {truth}")
    return ids
