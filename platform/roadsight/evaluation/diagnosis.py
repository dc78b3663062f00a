"""Where a detector's score comes from: each scene's part in it, and its mistakes."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_connectors.dataset import Record
from roadsight.documents import Frozen, Stored
from roadsight.evaluation.coco import Floats, match, precision_by_recall
from roadsight.evaluation.dataset_scoring import Findings, Matching
from roadsight.evaluation.scores import Scores

MAX_SCENES = 40  # more are merged: each costs a pass over the detections, and adds little to an interval
_STRETCHES = 10  # of images that have no groups to tell them apart
MAX_DRAWN_BOXES = 200

Box = tuple[float, float, float, float]  # x1, y1, x2, y2


class Mistakes(Frozen):
    """In one image."""

    image: str
    count: int  # the boxes may be only the first of them
    false: tuple[Box, ...]
    missed: tuple[Box, ...]


class Scene(Frozen):
    """Images that are taken to be alike, and independent of all others."""

    name: str
    images: int
    boxes: int
    weight: float  # its fraction of a class's boxes, as a mean over the classes
    AP: float | None
    AP_of_the_rest: float | None
    false: int
    missed: int
    worst: Mistakes


class Diagnosis(Stored):
    """Counts are at IoU 0.5, and at the score threshold with the best F1."""

    FILE = "diagnosis.json"

    scenes: tuple[Scene, ...]
    has_groups: bool  # otherwise the scenes are stretches of images, in order of name
    precision_by_recall: tuple[float, ...]
    confusion: tuple[tuple[int, ...], ...]  # true classes down and found ones across; the last of each is background


class _Verdicts(NamedTuple):
    counted: Floats  # the detections over the threshold, less those in ignored regions
    false: dict[int, list[Box]]  # by image
    missed: dict[int, list[Box]]


def diagnose(findings: Findings) -> tuple[Scores, Diagnosis]:
    """Score detections, and break the score down by scene and by kind of mistake."""
    matching, records, classes = Matching(findings), findings.records, findings.classes
    verdicts = _verdicts(matching, len(records), classes)
    has_groups = len({record.group for record in records}) > 1
    parts = split_into_scenes([record.key for record in records], [record.group for record in records])
    counts = np.array([np.bincount(record.labels[~record.ignored], minlength=len(classes)) for record in records])
    totals = counts.sum(axis=0)

    def average_precision(images: Sequence[int]) -> float | None:
        if not counts[images].any():
            return None
        return matching.run.slice_by({"part": [image + 1 for image in images]})["part"]["AP"]

    def scene(name: str, images: Sequence[int]) -> Scene:
        fraction_by_class = counts[images].sum(axis=0)[totals > 0] / totals[totals > 0]
        other_images = sorted(set(range(len(records))) - set(images))
        return Scene(
            name=name,
            images=len(images),
            boxes=counts[images].sum(),
            weight=fraction_by_class.mean() if totals.any() else 0,
            AP=average_precision(images),
            AP_of_the_rest=average_precision(other_images),
            false=sum(len(verdicts.false[image]) for image in images),
            missed=sum(len(verdicts.missed[image]) for image in images),
            worst=_worst(images, records, verdicts),
        )

    scenes = [scene(name, images) for name, images in parts.items()]
    # hotcoco's matrix knows nothing of ignored regions, so it is given none, and nothing that was found in them.
    labelled = match([truth for truth in matching.truths if truth.counts], verdicts.counted, len(records), classes)
    return matching.scores, Diagnosis(
        scenes=scenes,
        has_groups=has_groups,
        precision_by_recall=np.round(precision_by_recall(matching.run), 4).tolist(),
        confusion=labelled.confusion_matrix(max_det=len(verdicts.counted) + 1)["matrix"].tolist(),
    )


def split_into_scenes(keys: Sequence[str], groups: Sequence[str]) -> dict[str, list[int]]:
    """The places of each scene's images. A group is never cut, unless it is the only one."""
    is_one = len(set(groups)) == 1
    members = defaultdict(list)
    for place, name in enumerate(keys if is_one else groups):
        members[name].append(place)
    names = sorted(members)
    runs = np.array_split(np.array(names, dtype=object), min(len(names), _STRETCHES if is_one else MAX_SCENES))
    scenes = {}
    for run in runs:
        title = f"{run[0]} to {run[-1]}" if len(run) > 1 else run[0]
        scenes[title] = [place for name in run for place in members[name]]
    return scenes


def _verdicts(matching: Matching, images: int, classes: Sequence[str]) -> _Verdicts:
    threshold = matching.scores.score_threshold
    found = matching.found[matching.found[:, 5] >= (np.inf if threshold is None else threshold)]
    statuses = match(matching.truths, found, images, classes).image_diagnostics()
    false: dict[int, list[Box]] = defaultdict(list)
    missed: dict[int, list[Box]] = defaultdict(list)
    for number, status in sorted(statuses["dt_status"].items()):
        if status == "fp":
            false[int(found[number - 1, 0])].append(_corners(*found[number - 1, 1:5].tolist()))
    for number, status in sorted(statuses["gt_status"].items()):
        if status == "fn":
            missed[matching.truths[number - 1].image].append(_corners(*matching.truths[number - 1].box))
    return _Verdicts(found[[number - 1 for number in sorted(statuses["dt_status"])]], false, missed)


def _corners(x: float, y: float, width: float, height: float) -> Box:
    return round(x, 1), round(y, 1), round(x + width, 1), round(y + height, 1)


def _worst(images: Sequence[int], records: Sequence[Record], verdicts: _Verdicts) -> Mistakes:
    count, image = max((len(verdicts.false[image]) + len(verdicts.missed[image]), image) for image in images)
    false, missed = (boxes[image][:MAX_DRAWN_BOXES] for boxes in (verdicts.false, verdicts.missed))
    return Mistakes(image=records[image].key, count=count, false=false, missed=missed)
