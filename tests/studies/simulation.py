"""Made-up studies, in which the truth is known."""

import numpy as np

from data_connectors.dataset import Record
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.studies.comparison import Evidence

UNEVEN = np.geomspace(1, 30, 14)


def additive_study(rng, rows, seeds, sizes, seed_noise, scene_noise, luck):
    """Each row's true AP is 0. A seed moves a whole run, a scene moves a row on every seed, and luck moves both."""
    weights, scenes = np.asarray(sizes) / np.sum(sizes), len(sizes)
    by_scene = seed_noise * rng.normal(size=(rows, seeds, 1)) + scene_noise * rng.normal(size=(rows, 1, scenes))
    by_scene = by_scene + luck * rng.normal(size=(rows, seeds, scenes)) + rng.normal(size=(1, seeds, 1))
    overall = by_scene @ weights
    return Evidence(overall, (overall[..., None] - by_scene * weights) / (1 - weights), weights, np.ones(rows, bool))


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
    return Findings(records, detections, ["car"], synthetic=True)
