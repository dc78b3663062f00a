"""Train either side from scratch, timed from the start of its process. The same code scores both."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sides import Peer

from data_connectors.dataset import Dataset
from roadsight.evaluation.dataset_scoring import evaluate
from roadsight.inference.detections import Detections


class Outcome(NamedTuple):
    seconds: float
    AP: float
    AP50: float
    AP_small: float

    @classmethod
    def of(cls, seconds: float, scores: dict) -> "Outcome":
        return cls(seconds, *(np.nan if scores[name] is None else scores[name] for name in cls._fields[1:]))

    def show(self, name: str) -> "Outcome":
        figures = "".join(f"  {key} {getattr(self, key):.3f}" for key in self._fields[1:])
        print(f"  {name:<40}{self.seconds:7.1f} s{figures}", flush=True)
        return self


class _Recorded:
    """The peer's detections, in the place of a predictor."""

    def __init__(self, classes: tuple[str, ...], rows: list[list[list[float]]]) -> None:
        self.classes, self._rows = classes, iter(rows)

    def detect(self, frames: object, min_score: float) -> list[Detections]:
        return [Detections.from_rows(np.reshape(next(self._rows), (-1, 6)).astype(float), self.classes)]


def train_ours(dataset: Dataset, out: Path, **flags: object) -> Outcome:
    """Timed to the command's exit, so scoring counts."""
    flags |= {"data": dataset.store.address, "classes": ",".join(dataset.classes), "out": out}
    options = [f"--{name}={value}" for name, value in flags.items()]
    started = time.time()
    output = subprocess.check_output([sys.executable, "-m", "roadsight", "train", "--json", *options])
    return Outcome.of(time.time() - started, json.loads(output)["scores"])


def train_peer(peer: Peer, dataset: Dataset, model: str, validations: int = 1, **settings: object) -> list[Outcome]:
    """Some points of one run, each timed to the end of its epoch. Scoring is off the clock."""
    curve, found, started = peer.scratch / "curve.pt", peer.scratch / "found.json", time.time()
    settings |= {"data": peer.data(), "project": peer.scratch, "name": model, "nbs": settings["batch"]}
    training = peer.command("train", model=model, curve=curve, validations=validations, **settings)
    subprocess.run(training, env=peer.environment, check=True)
    given = {"weights": peer_weights(peer, model), "curve": curve, "images": val_paths(dataset), "out": found}
    subprocess.run(peer.command("predict_along", **given), env=peer.environment, check=True)
    return [
        Outcome.of(
            point["time"] - started, evaluate(_Recorded(dataset.classes, point["rows"]), dataset).model_dump()
        ).show(f"{model}, epoch {point['epoch']}")
        for point in json.loads(found.read_text())
    ]


def peer_weights(peer: Peer, model: str) -> Path:
    return peer.scratch / model / "weights/last.pt"


def val_paths(dataset: Dataset) -> list[str]:
    return [dataset.store.locate(record.key) for record in dataset.split("val")]
