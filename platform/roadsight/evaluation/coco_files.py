"""Score a COCO results file against a COCO ground-truth file."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Annotated, NotRequired, TypedDict

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, RootModel

from data_connectors.storage import Address, read_file
from roadsight.documents import parse_json, validate
from roadsight.errors import RoadsightError
from roadsight.evaluation.coco import Truth, score
from roadsight.evaluation.scores import Scores

_Id = int | str
_Box = Annotated[list[FiniteFloat], Field(min_length=4, max_length=4)]


class _Item(TypedDict):
    id: _Id
    name: NotRequired[str]


class _Annotation(TypedDict):
    image_id: _Id
    category_id: _Id
    bbox: _Box
    area: NotRequired[FiniteFloat | None]
    iscrowd: NotRequired[bool]
    difficult: NotRequired[object]


class _Result(TypedDict):
    image_id: _Id
    category_id: _Id
    bbox: _Box
    score: FiniteFloat


class _GroundTruth(BaseModel):
    model_config = ConfigDict(title="a COCO ground-truth object")

    images: list[_Item] = Field(min_length=1)
    categories: list[_Item] = Field(min_length=1)
    annotations: list[_Annotation]


def score_files(truth_file: Address, results_file: Address, max_detections: int | None = None) -> Scores:
    """Score a COCO results file against COCO ground truth, with at most `max_detections` of a class in an image."""
    truth = validate(_GroundTruth, parse_json(read_file(truth_file), truth_file), truth_file)
    results = validate(RootModel[list[_Result]], parse_json(read_file(results_file), results_file), results_file).root
    images, labels = _numbering(truth.images), _numbering(truth.categories)

    def numbers(row: _Annotation | _Result, source: Address) -> tuple[int, int]:
        return (
            _number(images, "image", row["image_id"], source),
            _number(labels, "category", row["category_id"], source),
        )

    truths = []
    for item in truth.annotations:
        box = item["bbox"]
        area, ignored = item.get("area") or box[2] * box[3], item.get("iscrowd", False)
        difficult = ignored and item.get("difficult") in (1, "1")
        truths.append(Truth(*numbers(item, truth_file), box, area, ignored and not difficult, difficult))
    found = np.empty((len(results), 7))
    found[:, [0, 6]] = np.reshape([numbers(row, results_file) for row in results], (-1, 2))
    found[:, 1:5] = np.reshape([row["bbox"] for row in results], (-1, 4))
    found[:, 5] = [row["score"] for row in results]

    names = {item["id"]: item.get("name", str(item["id"])) for item in truth.categories}
    uses = Counter(names.values())
    classes = [names[key] if uses[names[key]] == 1 else f"{names[key]} ({key})" for key in labels]
    return score(truths, found, len(images), classes, max_detections)


def _numbering(items: Iterable[_Item]) -> dict[_Id, int]:
    # In order of id, as pycocotools has them: that order settles ties between equal scores.
    ids = sorted({item["id"] for item in items}, key=lambda key: (isinstance(key, str), key))
    return {key: number for number, key in enumerate(ids)}


def _number(numbering: Mapping[_Id, int], kind: str, key: _Id, source: Address) -> int:
    if key not in numbering:
        raise RoadsightError(f"{source}: {kind}_id {key!r} is not listed in the ground truth")
    return numbering[key]
