"""Made-up studies, in which the truth is known."""

import numpy as np

from data_connectors.dataset import Record
from roadsight.evaluation.dataset_scoring import Findings, Matching
from roadsight.evaluation.diagnosis import diagnose
from roadsight.inference.detections import Detections
from roadsight.studies.comparison import Evidence, estimate
from roadsight.studies.judging import judge
from roadsight.studies.results import RowResult

UNEVEN = np.geomspace(1, 30, 14)


def additive_study(rng, rows, seeds, sizes, seed_noise, scene_noise, luck):
    """Each row's true AP is 0. A seed moves a whole run, a scene moves a row on every seed, and luck moves both."""
    weights, scenes = np.asarray(sizes) / np.sum(sizes), len(sizes)
    by_scene = seed_noise * rng.normal(size=(rows, seeds, 1)) + scene_noise * rng.normal(size=(rows, 1, scenes))
    by_scene = by_scene + luck * rng.normal(size=(rows, seeds, scenes)) + rng.normal(size=(1, seeds, 1))
    overall = by_scene @ weights
    return Evidence(overall, (overall[..., None] - by_scene * weights) / (1 - weights), weights, np.ones(rows, bool))


def against_the_first(evidence):
    rows = len(evidence.AP)
    return [estimate(evidence, np.eye(rows)[row] - np.eye(rows)[0], rows - 1) for row in range(1, rows)]


def false_alarms(studies, *shape):
    """In how many additive studies any row is called different."""
    rng = np.random.default_rng(0)
    outcomes = (against_the_first(additive_study(rng, *shape)) for _ in range(studies))
    return sum(any(item.verdict != "cannot tell" for item in estimates) for estimates in outcomes)


def flights(rng, count, boxes=6):
    """Each flight has 1 to 6 frames, and each frame a row of cars."""
    corners = np.array([[40.0 * place, 0, 40 * place + 20, 20] for place in range(boxes)])
    labels, ignored = np.zeros(boxes, int), np.zeros(boxes, bool)
    return [
        Record(f"{flight}-{frame}", "", "val", 400, 400, corners, labels, ignored, f"{flight:04}")
        for flight in range(count)
        for frame in range(rng.integers(1, 7))
    ]


def detect(rng, records, blur_by_flight):
    """A detector whose boxes stray by so many pixels in each flight."""
    detections = []
    for record in records:
        boxes = record.boxes + np.tile(rng.normal(0, blur_by_flight[int(record.group)], (len(record.boxes), 2)), 2)
        detections.append(np.column_stack([boxes, rng.random(len(boxes)), record.labels]))
    return Findings(records, [Detections.from_rows(rows, ["car"]) for rows in detections], ["car"], synthetic=True)


def studies_of_two_detectors(studies, blurs, flights_in_the_world=1500):
    """The true difference in COCO AP, and its estimates from 14 flights and 3 seeds. Each has its own bad flights."""
    rng = np.random.default_rng(0)

    def runs(records, blur, seeds):
        by_flight = blur * rng.lognormal(0, 0.3, int(records[-1].group) + 1)
        return [detect(rng, records, by_flight * rng.lognormal(0, 0.03)) for _ in range(seeds)]

    def study(records):
        rows = []
        for name, reference, blur in zip("ab", (None, "a"), blurs, strict=True):
            scores, diagnoses = zip(*map(diagnose, runs(records, blur, 3)), strict=True)
            fields = {"runs": scores, "scores": scores, "diagnoses": diagnoses}
            rows.append(RowResult.model_construct(name=name, reference=reference, **fields))
        return judge(rows, {}, None).rows[1].estimate

    def true_ap(blur):
        by_flight = blur * rng.lognormal(0, 0.3, flights_in_the_world)
        return Matching(detect(rng, world, by_flight)).scores.AP

    world = flights(rng, flights_in_the_world)
    first, second = map(true_ap, blurs)
    return second - first, [study(flights(rng, 14)) for _ in range(studies)]
