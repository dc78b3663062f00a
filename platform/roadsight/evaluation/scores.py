"""Scores as they are shown and stored. A figure with no ground truth behind it is None, shown as n/a."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from roadsight.documents import Frozen
from roadsight.tables import Table, Tabular, synthetic_note

METRICS = ("AP", "AP50", "AP75", "AP_tiny", "AP_small", "AP_medium", "AP_large", "precision", "recall")

_HEADINGS = {"AP_tiny": "AP <16 px", "AP_small": "AP <32 px"}


class ClassScores(Frozen):
    AP: float | None
    AP50: float | None
    AP75: float | None
    precision: float | None
    recall: float | None
    boxes: int


class Scores(Tabular, Frozen):
    """COCO's figures for a set of images. `to_pandas()` has a row for each class."""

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

    def tables(self) -> list[Table]:
        images = f"{self.images} images{synthetic_note(self.synthetic)}"
        title = f"{images}, up to {self.max_detections} detections a class"
        overall = Table(title, list(map(heading, METRICS)), [[show(getattr(self, metric)) for metric in METRICS]])

        metrics = ["AP", "AP50", "AP75", "precision", "recall"]
        rows = []
        for name, scores in self.classes.items():
            figures = [show(getattr(scores, metric)) for metric in metrics]
            rows.append([name, str(scores.boxes), *figures])
        title = f"By class; precision and recall at IoU 0.5 and score {show(self.score_threshold)}"
        return [overall, Table(title, ["class", "boxes", *metrics], rows)]

    def conclusions(self) -> list[str]:
        lines = []
        if self.unscored:
            lines.append(f"Classes left out: {list_classes(self.unscored)}")
        if self.trained_on:
            lines.append(f"Trained on: {self.trained_on} of these images")
        if self.left_out:
            lines.append(f"Left out as training data: {self.left_out} images")
        if self.unreadable:
            lines.append(f"Left out as damaged: {', '.join(self.unreadable)}")
        return lines

    def records(self) -> list[dict[str, Any]]:
        return [{"class": name, **scores.model_dump()} for name, scores in self.classes.items()]


def heading(metric: str) -> str:
    """A metric's name in a table."""
    return _HEADINGS.get(metric, metric.replace("_", " "))


def list_classes(boxes: Mapping[str, int]) -> str:
    """Phrase counts of boxes by class, as in "car (3 boxes), bus (1 box)"."""
    return ", ".join(f"{name} ({count} box{'es' * (count > 1)})" for name, count in boxes.items())


def show(figure: float | None, signed: bool = False) -> str:
    """Format a figure with three decimals, or as n/a."""
    return "n/a" if figure is None else format(figure, "+.3f" if signed else ".3f")
