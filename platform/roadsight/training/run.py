"""A run's folder, and the files in it."""

from dataclasses import dataclass
from typing import Literal

from data_connectors.dataset import Dataset
from data_connectors.framing import Framing
from data_connectors.storage import Store
from roadsight.documents import Frozen, Stored
from roadsight.errors import RoadsightError
from roadsight.evaluation.scores import Scores
from roadsight.inference.card import Blueprint, DataOrigin, ModelCard, copy_model
from roadsight.training.config import TrainConfig


class Team(Frozen):
    """The processes that train a run together."""

    workers: int = 1
    device: Literal["cpu", "cuda"] = "cpu"


class RunPlan(Stored):
    """All that decides a run's weights, with every automatic choice made. Its hash names the run."""

    FILE = "plan.json"

    config: TrainConfig
    blueprint: Blueprint
    framing: Framing
    batch: int
    steps: int | None  # None until `config.minutes` is calibrated
    team: Team
    data: DataOrigin
    code: str


class Calibration(Stored):
    FILE = "calibration.json"

    seconds_per_step: float
    steps: int


class Progress(Stored):
    FILE = "progress.json"

    step: int
    steps: int
    loss: float
    seconds_left: float


class Point(Frozen):
    """Figures at one step of a run, by their TensorBoard names."""

    step: int
    values: dict[str, float]


class RunResult(Stored):
    FILE = "result.json"

    run: str
    model: str  # its address
    steps: int
    seconds: float  # spent in training steps
    parameters: int
    gflops: float
    scores: Scores
    unreadable: tuple[str, ...]
    worker_weights: tuple[str, ...]  # a digest of each worker's parameters after the last step
    history: tuple[Point, ...]


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    plan: RunPlan
    dataset: Dataset
    store: Store

    @property
    def model_store(self) -> Store:
        return self.store.child("model")

    def is_finished(self) -> bool:
        return self.store.exists(RunResult.FILE)


def require_replaceable_model(out: Store) -> None:
    """`out/model` may be replaced only while the run that made it keeps its own copy."""
    card = ModelCard.find(out.child("model"))
    if card and not (card.lineage and out.exists(f"runs/{card.lineage.run}/model/{ModelCard.FILE}")):
        raise RoadsightError(
            f"{out.locate('model')} holds a model with no copy in runs/; move it, or use another --out"
        )


def publish(result: RunResult, out: Store) -> str:
    """Make a finished run's model the one at `out/model`, and return that address."""
    target = out.child("model")
    copy_model(out.child(f"runs/{result.run}/model"), target)
    return target.address
