"""COCO's box metrics. hotcoco does the matching; property tests hold it to pycocotools."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import hotcoco
import numpy as np
from numpy.typing import NDArray

from roadsight.evaluation.scores import ClassScores, Scores

_IOU_50, _IOU_75 = 0, 5
_ALL, _SMALL, _MEDIUM, _LARGE, _TINY = range(5)
_TINY_AREA = 16**2
_NO_AREA = -1  # COCO's matching ignores a box whose area is in no size band, and still matches it by IoU
MIN_DETECTION_CAP = 500
_RECALLS = np.linspace(0, 1, 101)

Floats = NDArray[np.float64]


class Truth(NamedTuple):
    """Images and classes are numbered from 0, and boxes are x, y, width, height."""

    image: int
    label: int
    box: list[float]
    area: float
    crowd: bool  # any detection inside it counts neither way
    difficult: bool = False  # only a detection that matches it counts neither way

    @property
    def counts(self) -> bool:
        return not (self.crowd or self.difficult)


def score(
    truths: Sequence[Truth], found: Floats, images: int, classes: Sequence[str], max_detections: int | None = None
) -> Scores:
    """Compute COCO's figures. The arguments are those of `match`."""
    return summarise(match(truths, found, images, classes, max_detections), truths, classes)


def match(
    truths: Sequence[Truth], found: Floats, images: int, classes: Sequence[str], max_detections: int | None = None
) -> hotcoco.COCOeval:
    """Match detections to the truth, with hotcoco.

    `found` has a row for each detection: image, x, y, width, height, score, class. hotcoco's ids start at 1.

    `max_detections` is for each class in each image. By default it is high enough that every detection counts.
    """
    found = found.reshape(-1, 7)
    _, counts = np.unique(found[:, 0] * len(classes) + found[:, 6], return_counts=True)
    annotations = [
        {
            "id": number,
            "image_id": image + 1,
            "category_id": label + 1,
            "bbox": box,
            "area": _NO_AREA if difficult else area,
            "iscrowd": int(crowd),
        }
        for number, (image, label, box, area, crowd, difficult) in enumerate(truths, 1)
    ]
    truth = hotcoco.COCO(
        {
            "images": [{"id": number + 1, "width": 0, "height": 0} for number in range(images)],
            "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
            "annotations": annotations,
        }
    )
    run = hotcoco.COCOeval(truth, truth.load_res(found + np.array([1, 0, 0, 0, 0, 0, 1])), "bbox")
    run.params.max_dets = [max_detections or int(counts.max(initial=MIN_DETECTION_CAP))]
    run.params.area_rng = [*run.params.area_rng, [0, _TINY_AREA]]
    run.params.area_rng_lbl = [*run.params.area_rng_lbl, "tiny"]
    run.evaluate()
    run.accumulate()
    return run


def precision_by_recall(run: hotcoco.COCOeval) -> list[float]:
    """At IoU 0.5, for recalls of 0 to 1 in hundredths; a mean over the classes."""
    return [_mean(classes) or 0 for classes in _table(run, "precision")[_IOU_50, ..., _ALL]]


def _table(run: hotcoco.COCOeval, name: str) -> Floats:
    """Axes: IoU, recall, class, size. COCO writes -1 where there is no ground truth."""
    assert run.eval is not None
    return np.asarray(run.eval[name])[..., 0]


def summarise(run: hotcoco.COCOeval, truths: Sequence[Truth], classes: Sequence[str]) -> Scores:
    """Reduce the result of `match` to figures, overall and by class."""
    precision, thresholds = _table(run, "precision"), _table(run, "scores")
    threshold, precisions, recalls = _best_threshold(precision[_IOU_50, ..., _ALL], thresholds[_IOU_50, ..., _ALL])

    counts = Counter(item.label for item in truths if item.counts)
    by_class = {
        name: ClassScores(
            **_averages(precision[:, :, label, _ALL]),
            precision=_mean(precisions[label]),
            recall=_mean(recalls[label]),
            boxes=counts[label],
        )
        for label, name in enumerate(classes)
    }
    return Scores(
        **_averages(precision[..., _ALL]),
        AP_tiny=_mean(precision[..., _TINY]),
        AP_small=_mean(precision[..., _SMALL]),
        AP_medium=_mean(precision[..., _MEDIUM]),
        AP_large=_mean(precision[..., _LARGE]),
        AR=_mean(_table(run, "recall")[:, :, _ALL]),
        precision=_mean(precisions),
        recall=_mean(recalls),
        score_threshold=threshold,
        classes=by_class,
        images=len(run.params.img_ids),
        max_detections=run.params.max_dets[0],
    )


def _mean(values: Floats) -> float | None:
    known = values[values >= 0]
    return float(known.mean()) if known.size else None


def _averages(precision: Floats) -> dict[str, float | None]:
    return {"AP": _mean(precision), "AP50": _mean(precision[_IOU_50]), "AP75": _mean(precision[_IOU_75])}


def _best_threshold(precision: Floats, scores: Floats) -> tuple[float | None, Floats, Floats]:
    """The score with the best mean F1 on COCO's (recall, class) curves, and each class's precision and recall there."""
    present = precision[0] >= 0
    reached = precision > 0
    thresholds = np.unique(scores[reached])[::-1]
    if not thresholds.size:
        return None, np.where(present, 0.0, -1.0), np.where(present, 0.0, -1.0)
    # For each threshold and class, how many points of the curve lie at or above it.
    points = np.column_stack(
        [np.searchsorted(-curve[on], -thresholds, side="right") for curve, on in zip(scores.T, reached.T, strict=True)]
    )
    last = np.maximum(points - 1, 0)
    precisions = np.where(points > 0, precision[last, np.arange(len(present))], 0.0)
    recalls = _RECALLS[last]
    best = (2 * precisions * recalls / np.maximum(precisions + recalls, 1e-12)).sum(axis=1).argmax()
    return float(thresholds[best]), np.where(present, precisions[best], -1.0), np.where(present, recalls[best], -1.0)
