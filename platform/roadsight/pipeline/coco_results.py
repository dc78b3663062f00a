"""Predictions as COCO results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypedDict

from pydantic import BaseModel, ConfigDict

from data_connectors.dataset import class_key
from data_connectors.storage import Address, read_file
from roadsight.documents import parse_json, validate
from roadsight.errors import RoadsightError
from roadsight.inference.detections import Detections

_Id = int | str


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

    def rows(self, detections: Detections) -> Iterator[dict[str, Any]]:
        """Yield a COCO result for each object whose class has an id."""
        image = self._images.get(detections.image, detections.image) if detections.frame is None else detections.frame
        for item in detections.to_dict()["detections"]:
            if (category := self._categories.get(item["label"])) is not None:
                x1, y1, x2, y2 = item["box"]
                box = [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)]
                yield {"image_id": image, "category_id": category, "bbox": box, "score": item["score"]}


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
