"""python benchmarks/no_labels.py DOWNLOADS MODEL...: AP on footage that a model was given no labels of.

DOWNLOADS holds kitti, overpass, kit-aerial and hit-uav. Each model is scored as it predicts by default, and with
frames resized to 640 px. The first part of `jobs.vehicles` has seen none of these images, and the shipped model has
seen those marked with a star.
"""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import roadsight
from data_connectors.images import Pixels
from data_connectors.reader import open_dataset
from roadsight.evaluation.dataset_scoring import evaluate
from roadsight.inference.detections import Detections
from roadsight.inference.predictor import Predictor

FOUR_WHEELED = ("car", "bus", "truck")


class Footage(NamedTuple):
    folder: str
    labelled_as: str
    found_as: tuple[str, ...] = ("car",)
    split: str = "all"
    keys: str = ""  # a regular expression


FOOTAGE = {
    "KITTI, cars": Footage("kitti", "Car"),
    "overpass, two sites": Footage("overpass", "Vehicle", FOUR_WHEELED, keys="test[23]_mp4"),
    "overpass, its val split*": Footage("overpass", "Vehicle", FOUR_WHEELED, "val"),
    "KIT aerial, one scene*": Footage("kit-aerial", "car", keys="MunichStreet02"),
    "HIT-UAV, cars of other flights": Footage("hit-uav", "Car", split="val"),
}


class OneClass:
    """A predictor, some of whose classes stand for one of the data's."""

    def __init__(self, predictor: Predictor, footage: Footage) -> None:
        self.classes, self._predictor, self._found_as = (footage.labelled_as,), predictor, footage.found_as

    def detect(self, frames: Sequence[Pixels], min_score: float) -> list[Detections]:
        found = self._predictor.detect(frames, min_score, classes=self._found_as)
        return [replace(one, labels=np.zeros_like(one.labels), classes=self.classes) for one in found]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    for title, footage in FOOTAGE.items():
        dataset = open_dataset(options.downloads / footage.folder)
        keys = [record.key for record in dataset.split(footage.split) if re.search(footage.keys, record.key)]
        print(f"{title}: {len(keys)} images; AP by default, and at 640 px")
        for model in options.models:
            predictors = (OneClass(roadsight.load(model, image_size=size), footage) for size in (None, 640))
            scores = [evaluate(predictor, dataset.validating_on(keys)) for predictor in predictors]
            print(f"  {model:<40}" + "".join(f"{score.AP:8.3f}" for score in scores), flush=True)
