"""Score a predictor on a split of a dataset."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import hotcoco
import numpy as np

from data_connectors.dataset import ANY_CLASS, Dataset, Record
from data_connectors.errors import ImageError
from data_connectors.problems import too_many_unreadable
from data_connectors.storage import Store
from data_connectors.storage.node_cache import read_cached
from roadsight.errors import RoadsightError
from roadsight.evaluation.coco import Truth, match, summarise
from roadsight.evaluation.scores import Scores
from roadsight.inference.detections import Detections
from roadsight.inference.sources import read_images

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor

MIN_SCORE = 0.001


class Findings(NamedTuple):
    """What a detector found in the images of a split."""

    records: Sequence[Record]
    detections: Sequence[Detections]  # for each record; their classes are `classes`
    classes: Sequence[str]
    synthetic: bool
    unreadable: tuple[str, ...] = ()

    def without(self, unreadable: tuple[str, ...]) -> Findings:
        kept = [place for place, record in enumerate(self.records) if record.key not in unreadable]
        records, detections = [self.records[place] for place in kept], [self.detections[place] for place in kept]
        return self._replace(records=records, detections=detections, unreadable=unreadable)


class Matching:
    """Findings held against the labels."""

    def __init__(self, findings: Findings) -> None:
        records, classes = findings.records, findings.classes
        self.truths = [truth for image, record in enumerate(records) for truth in _truths(image, record, len(classes))]
        images = np.repeat(np.arange(len(records)), [len(found) for found in findings.detections])
        rows = [np.column_stack([found.boxes, found.scores, found.labels]) for found in findings.detections]
        self.found = np.column_stack([images, np.concatenate(rows)])
        self.found[:, 3:5] -= self.found[:, 1:3]
        self.run: hotcoco.COCOeval = match(self.truths, self.found, len(records), classes)
        facts = {"synthetic": findings.synthetic, "unreadable": findings.unreadable}
        self.scores = summarise(self.run, self.truths, classes).model_copy(update=facts)


def evaluate(predictor: Predictor, dataset: Dataset, split: str = "val") -> Scores:
    """Run a predictor on one split of a dataset, and score it."""
    return Matching(detect_on(predictor, dataset, split)).scores


def detect_on(predictor: Predictor, dataset: Dataset, split: str = "val") -> Findings:
    """Objects of classes that the model does not know count neither way."""
    classes = predictor.classes
    if not any(map(dataset.spelling, classes)):
        raise RoadsightError(
            f"the model finds {', '.join(classes)}, and {dataset.store.address} has none of these: "
            f"it has {', '.join(dataset.classes)}"
        )
    labelled = dataset.with_classes(classes)
    records = labelled.split(split)
    return findings_of(labelled, records, detect_in(predictor, dataset.store, records))


def detect_in(predictor: Predictor, store: Store, records: Sequence[Record]) -> dict[str, Detections]:
    """The detections in each image that can be decoded, by its key."""
    versions = {record.key: record.version for record in records}
    found = {}
    for key, pixels in read_images(store, list(versions), lambda key: read_cached(store, key, versions[key])):
        if not isinstance(pixels, ImageError):
            # One at a time, so that no score depends on what else is in a batch.
            (found[key],) = predictor.detect([pixels], MIN_SCORE)
    return found


def findings_of(dataset: Dataset, records: Sequence[Record], found: Mapping[str, Detections]) -> Findings:
    """Pair each record with its detections. One that `found` lacks could not be decoded.

    `dataset` numbers its classes as the detections do.
    """
    unreadable = tuple(record.key for record in records if record.key not in found)
    require_mostly_readable(unreadable, len(records))
    read = [record for record in records if record.key in found]
    return Findings(read, [found[record.key] for record in read], dataset.classes, dataset.synthetic, unreadable)


def require_mostly_readable(unreadable: Collection[str], images: int) -> None:
    """Refuse to go on if too many of the images cannot be decoded."""
    if too_many_unreadable(len(unreadable), images):
        raise RoadsightError(
            f"{len(unreadable)} of {images} images cannot be decoded, among them {', '.join(sorted(unreadable)[:5])}"
        )


def _truths(image: int, record: Record, classes: int) -> Iterator[Truth]:
    rows = zip(record.boxes.tolist(), record.labels.tolist(), record.ignored.tolist(), strict=True)
    for place, ((x1, y1, x2, y2), label, ignored) in enumerate(rows):
        box, area = [x1, y1, x2 - x1, y2 - y1], (x2 - x1) * (y2 - y1)
        if label == ANY_CLASS:
            yield from (Truth(image, number, box, area, crowd=True) for number in range(classes))
        else:
            difficult = place in record.difficult
            yield Truth(image, label, box, area, crowd=ignored and not difficult, difficult=difficult)
