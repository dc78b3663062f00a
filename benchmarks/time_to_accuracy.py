"""python benchmarks/time_to_accuracy.py DATA PEER_PYTHON: `roadsight train` against Ultralytics, both from scratch.

The peer trains first. Our default settings then get some fractions of the time that its most accurate model took.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sides import Peer
from timing import median_and_range
from trainings import Outcome, train_ours, train_peer

from data_connectors.dataset import Dataset
from data_connectors.reader import open_dataset

# --minutes leaves out start-up and scoring, and a machine's pace drifts.
_KEPT_BACK_SECONDS, _KEPT_BACK_FRACTION = 9, 0.07


def race(options: argparse.Namespace, dataset: Dataset, scratch: Path) -> None:
    peer = Peer(options.peer_python, dataset, scratch)
    settings = {"epochs": options.peer_epochs, "batch": options.peer_batch, "warmup_epochs": 1}
    finals = [train_peer(peer, dataset, model, **settings)[-1] for model in options.peer_models]
    theirs = max(finals, key=lambda final: final.AP)
    for fraction in options.fractions:
        minutes = (fraction * theirs.seconds * (1 - _KEPT_BACK_FRACTION) - _KEPT_BACK_SECONDS) / 60
        ours = [
            train_ours(dataset, (options.out or scratch) / f"{fraction}-{seed}", minutes=minutes, seed=seed).show(
                f"roadsight, {minutes:.2f} minutes, seed {seed}"
            )
            for seed in range(options.seeds)
        ]
        Outcome(*np.mean(ours, axis=0)).show("mean")
        print(f"    {'less time':<10}{median_and_range([theirs.seconds / one.seconds for one in ours])}")
        for name in ("AP", "AP_small"):
            if (their_figure := getattr(theirs, name)) >= 0.01:  # a ratio to next to nothing says nothing
                print(f"    {name:<10}{median_and_range([getattr(one, name) / their_figure for one in ours])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("peer_python")
    parser.add_argument("--classes")
    parser.add_argument("--peer-models", nargs="+", default=["yolo11n", "yolo26n"])
    parser.add_argument("--peer-epochs", type=int, default=8)
    parser.add_argument("--peer-batch", type=int, default=16)
    parser.add_argument("--fractions", type=float, nargs="+", default=[0.1, 1.0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, help="keeps our runs")
    options = parser.parse_args()
    dataset = open_dataset(options.data)
    with tempfile.TemporaryDirectory() as folder:
        race(options, dataset.with_classes(options.classes.split(",")) if options.classes else dataset, Path(folder))
