"""Start either side of a benchmark against Ultralytics, and compare their rates."""

import json
import os
import statistics
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import yaml
from timing import median_and_range
from turns import Contender

from data_connectors.dataset import Dataset
from data_connectors.storage import open_store
from data_connectors.writers import write_dataset

HERE = Path(__file__).resolve().parent


def our_command(task: str, **options) -> list[str]:
    return [sys.executable, str(HERE / "our_side.py"), task, json.dumps(options, default=str)]


class Peer:
    """Ultralytics, in the environment of the interpreter `python`, with its own copy of the data."""

    def __init__(self, python: str, dataset: Dataset, scratch: Path) -> None:
        self.python, self.scratch = python, scratch
        if not (scratch / "yolo").exists():
            write_dataset(dataset, "yolo", open_store(scratch / "yolo"))
        settings = scratch / "settings"
        (settings / "Ultralytics").mkdir(parents=True, exist_ok=True)
        (settings / "Ultralytics/Arial.ttf").touch()  # or it downloads one, though nothing is plotted
        offline = {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "NO_ALBUMENTATIONS_UPDATE": "1"}
        self.environment = os.environ | offline | {"YOLO_CONFIG_DIR": str(settings), "YOLO_VERBOSE": "false"}
        self.environment.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))  # its default is 1

    def data(self, copies: int = 1) -> Path:
        """With `copies` of the training images in an epoch, so that a rate does not pay for short epochs."""
        about = yaml.safe_load((self.scratch / "yolo/data.yaml").read_text())
        file = self.scratch / f"yolo/data-{copies}.yaml"
        if not file.exists():  # another contender may be reading it
            file.write_text(yaml.safe_dump(about | {"path": str(file.parent), "train": [about["train"]] * copies}))
        return file

    def command(self, task: str, **options) -> list[str]:
        return [self.python, str(HERE / "peer_side.py"), task, json.dumps(options, default=str)]

    def contender(self, task: str, **options) -> Contender:
        return Contender(self.command(task, **options), self.environment)


def compare(title: str, turns: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, Sequence[float]]:
    """Print each side's median rate, and the first's ratio to it with that ratio's range over the rounds."""
    by_round = [[turn() for turn in turns.values()] for _ in range(rounds)]
    rates = dict(zip(turns, zip(*by_round, strict=True), strict=True))
    print(title)
    ours = next(iter(rates.values()))
    for name, theirs in rates.items():
        ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
        versus = median_and_range(ratios) * (theirs is not ours)
        print(f"  {name:<44}{statistics.median(theirs):9.0f} a second{versus}", flush=True)
    return rates


def rate(contender: Contender, seconds: float, lead_items: int = 1) -> float:
    contender.begin(seconds, lead_items)
    return contender.items_per_second()
