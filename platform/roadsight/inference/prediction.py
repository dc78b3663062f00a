"""A prediction as it is written to a file or sent over HTTP."""

from typing import TypedDict

DEFAULT_MIN_SCORE = 0.25


class Detection(TypedDict):
    label: str
    score: float
    box: list[float]  # x1, y1, x2, y2 in pixels of the upright original


class Prediction(TypedDict):
    image: str
    width: int
    height: int
    detections: list[Detection]
