"""A prediction as it is written to a file or sent over HTTP, and what a caller may ask of one."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, NotRequired, TypedDict

from roadsight.errors import RoadsightError

DEFAULT_MIN_SCORE = 0.25  # for a model that has no threshold of its own
DEFAULT_IOU = 0.6

Backend = Literal["auto", "torch", "openvino"]
ExportFormat = Literal["onnx", "openvino"]


class Detection(TypedDict):
    label: str
    score: float
    box: list[float]  # x1, y1, x2, y2 in pixels of the upright original
    track: NotRequired[int]


class Prediction(TypedDict):
    image: str
    width: int
    height: int
    detections: list[Detection]
    frame: NotRequired[int]  # of a video, from 0
    seconds: NotRequired[float]


class Filters(NamedTuple):
    """Which detections to keep. None stands for the model's own threshold, `DEFAULT_IOU` and every class."""

    min_score: float | None = None
    iou: float | None = None  # of two boxes of a class that overlap by more, the weaker goes
    classes: Collection[str] | None = None

    def check(self, known: Sequence[str]) -> None:
        """Refuse what a model with the `known` classes cannot do."""
        for name, value in (("min_score", self.min_score), ("iou", self.iou)):
            if value is not None and not 0 <= value <= 1:
                raise RoadsightError(f"{name} must be from 0 to 1, and is {value}")
        if isinstance(self.classes, str):
            raise RoadsightError(f"classes must be a list of names, such as ['{known[0]}']")
        if unknown := [name for name in self.classes or () if name not in known]:
            raise RoadsightError(f"the model has no class '{unknown[0]}'; it finds {', '.join(known)}")
