"""What was found in one image, as arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from roadsight.inference.prediction import Detection, Prediction

NO_TRACK = -1  # as in MOT's files


@dataclass(frozen=True, eq=False)
class Detections:
    """The objects in one image or frame. Scoring, drawing, sinks and prediction files all take this type."""

    boxes: NDArray[np.float64]  # (n, 4): x1, y1, x2, y2 in pixels of the upright original
    scores: NDArray[np.float64]
    labels: NDArray[np.int64]  # places in `classes`
    classes: tuple[str, ...]
    tracks: NDArray[np.int64] | None = None  # each object's id through a video, or `NO_TRACK`

    image: str = "image"  # the name of the file, also for a frame of a video
    width: int | None = None
    height: int | None = None
    frame: int | None = None  # from 0
    seconds: float | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def take(self, which: NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        """Keep the objects that a mask or an array of places selects."""
        tracks = None if self.tracks is None else self.tracks[which]
        return replace(
            self, boxes=self.boxes[which], scores=self.scores[which], labels=self.labels[which], tracks=tracks
        )

    @classmethod
    def from_rows(cls, rows: NDArray[np.float64], classes: Sequence[str], **fields: Any) -> Self:
        """Make one from rows of x1, y1, x2, y2, score and class number, and any of the optional `fields`."""
        return cls(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), tuple(classes), **fields)

    @classmethod
    def from_dict(cls, prediction: Mapping[str, Any], classes: Sequence[str] = ()) -> Self:
        """Undo `to_dict`. Names that `classes` lacks are numbered after it, in alphabetical order."""
        objects = prediction["detections"]
        classes = (*classes, *sorted({item["label"] for item in objects}.difference(classes)))
        tracks = None
        if any("track" in item for item in objects):
            tracks = np.array([item.get("track", NO_TRACK) for item in objects], np.int64)
        return cls(
            boxes=np.array([item["box"] for item in objects], np.float64).reshape(-1, 4),
            scores=np.array([item["score"] for item in objects], np.float64),
            labels=np.array([classes.index(item["label"]) for item in objects], np.int64),
            classes=classes,
            tracks=tracks,
            image=prediction["image"],
            width=prediction.get("width"),
            height=prediction.get("height"),
            frame=prediction.get("frame"),
            seconds=prediction.get("seconds"),
        )

    def to_dict(self) -> Prediction:
        """Return the plain form that `predict` gives and files hold. A field that is not set has no key."""
        objects: list[Detection] = []
        for label, score, box in zip(self.labels.tolist(), self.scores.tolist(), self.boxes.tolist(), strict=True):
            objects.append({"label": self.classes[label], "score": score, "box": box})
        if self.tracks is not None:
            for item, track in zip(objects, self.tracks.tolist(), strict=True):
                if track != NO_TRACK:
                    item["track"] = track
        fields = {
            "image": self.image,
            "width": self.width,
            "height": self.height,
            "detections": objects,
            "frame": self.frame,
            "seconds": self.seconds,
        }
        return cast(Prediction, {key: value for key, value in fields.items() if value is not None})
