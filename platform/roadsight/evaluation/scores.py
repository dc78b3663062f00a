"""Scores as they are shown and stored. A figure with no ground truth behind it is None, shown as n/a."""

from collections.abc import Mapping

from pydantic import Field

from roadsight.documents import Frozen

METRICS = ("AP", "AP50", "AP75", "AP_tiny", "AP_small", "AP_medium", "AP_large", "precision", "recall")


class ClassScores(Frozen):
    AP: float | None
    AP50: float | None
    AP75: float | None
    precision: float | None
    recall: float | None
    boxes: int


class Scores(Frozen):
    AP: float | None
    AP50: float | None
    AP75: float | None
    AP_tiny: float | None  # under 16x16 px
    AP_small: float | None  # under 32x32 px
    AP_medium: float | None
    AP_large: float | None
    AR: float | None
    # Means over classes at IoU 0.5, for the one score threshold that gives the best mean F1.
    precision: float | None
    recall: float | None
    score_threshold: float | None
    classes: dict[str, ClassScores]
    images: int
    max_detections: int  # for each class in each image
    synthetic: bool = False
    unreadable: tuple[str, ...] = ()
    unscored: dict[str, int] = Field(default_factory=dict)  # the boxes of each class that did not count
    trained_on: int = 0  # of the scored images
    left_out: int = 0  # images that were not scored because of what the model was trained on


def list_classes(boxes: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count} box{'es' * (count > 1)})" for name, count in boxes.items())


def show(figure: float | None, signed: bool = False) -> str:
    return "n/a" if figure is None else format(figure, "+.3f" if signed else ".3f")
