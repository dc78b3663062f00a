"""The reader and the writer of prediction files: JSON Lines, with a line for each image or frame."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, TextIO

from pydantic import BaseModel, Field, FiniteFloat

from data_connectors.storage import Address, open_file
from data_connectors.storage.local import explained
from roadsight.documents import parse_json, validate
from roadsight.errors import RoadsightError
from roadsight.inference.detections import NO_TRACK, Detections

_SECONDS_DIGITS = 3


class _Detection(BaseModel):
    label: str
    score: FiniteFloat
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]
    track: Annotated[int, Field(ge=NO_TRACK, lt=2**63)] | None = None


class _Prediction(BaseModel, title="a prediction with an image and its detections"):
    image: Annotated[str, Field(pattern=r"[^/\\.]")]
    width: int | None = None
    height: int | None = None
    detections: list[_Detection]
    frame: int | None = None
    seconds: FiniteFloat | None = None


def write_detections(detections: Detections, stream: TextIO) -> None:
    """Write one image's or frame's line. Times are rounded to milliseconds."""
    if detections.seconds is not None:
        detections = replace(detections, seconds=round(detections.seconds, _SECONDS_DIGITS))
    stream.write(f"{json.dumps(detections.to_dict())}\n")


def read_detections(file: Address) -> Iterator[tuple[str, Detections]]:
    """Read a file one line at a time, and yield each line's place, as `file:line`, with its detections.

    `classes` grows as new names appear, so a class keeps its number through the file. Unknown keys are passed over.
    """
    classes: tuple[str, ...] = ()
    for where, line in _lines(file):
        prediction = validate(_Prediction, parse_json(line.encode(), f"{where} (one prediction to a line)"), where)
        detections = Detections.from_dict(prediction.model_dump(exclude_none=True), classes)
        if (detections.boxes[:, 2:] < detections.boxes[:, :2]).any():
            raise RoadsightError(f"{where}: a box ends before it begins; boxes are x1, y1, x2, y2")
        classes = detections.classes
        yield where, detections


def _lines(file: Address) -> Iterator[tuple[str, str]]:
    store, key = open_file(file)
    with store.on_disk(key) as path, explained("read", path), path.open(encoding="utf-8-sig") as lines:
        try:
            for number, line in enumerate(map(str.strip, lines), 1):
                if line:
                    yield f"{key}:{number}", line
        except UnicodeDecodeError as error:
            raise RoadsightError(f"{key}: not UTF-8 text; save it as UTF-8") from error
