"""A run's folder, and the files in it."""

import functools
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field

from data_connectors.dataset import Dataset
from data_connectors.input_config import InputConfig
from data_connectors.order import SamplerConfig
from data_connectors.records import Records
from data_connectors.storage import Store
from data_connectors.stream import SampleStream
from model_defs.user_blocks import BlockFile
from roadsight.documents import Frozen, Stored, merge
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.evaluation.scores import Scores
from roadsight.evaluation.seen_images import digests_of, pictures_of
from roadsight.inference.card import DataOrigin, DetectorConfig, ImageDigests, StoredModel
from roadsight.tables import Table, Tabular
from roadsight.training.callbacks.base import Callback
from roadsight.training.config import TrainConfig

CHECKPOINT_FILE = "checkpoint.safetensors"
_SHA256_DIGITS = 64


class DistributedConfig(Frozen):
    """The processes that train a run together."""

    workers: int = 1
    device: Literal["cpu", "cuda"] = "cpu"


class Start(Frozen):
    """What became of the starting weights. Layers are named by their paths in the model."""

    sha256: str
    loaded_share: float  # of the new model's parameters
    new_layers: tuple[str, ...]
    unused_layers: tuple[str, ...]
    new_classes: tuple[str, ...]

    def summary(self) -> str:
        def some(names: Sequence[str]) -> str:
            return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")

        lists = {"New layers": self.new_layers, "Unused layers": self.unused_layers, "New classes": self.new_classes}
        details = "".join(f" {title}: {some(names)}." for title, names in lists.items() if names)
        return f"The starting weights fill {self.loaded_share:.0%} of the parameters.{details}"


class RunPlan(Stored):
    """All that decides a run's weights, with every automatic choice made. `identity` names the run from it."""

    FILE = "plan.json"
    VERSION = 2

    config: TrainConfig
    detector: DetectorConfig = Field(alias="blueprint")
    input_config: InputConfig = Field(alias="framing")
    sampler: SamplerConfig = Field(alias="pace")
    batch: int
    steps: int | None  # None until `config.minutes` is calibrated
    distributed: DistributedConfig = Field(alias="team")
    data: DataOrigin
    start: Start | None
    blocks: str | None  # a digest of the user's file, if the model has blocks from it
    training_version: int

    # Provenance, which is no part of the name.
    code: str
    commit: str | None
    versions: dict[str, str]

    @classmethod
    def migrate(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        if version == 1:  # its `code` went on with the blocks' digest
            code = str(content.get("code"))
            added: dict[str, Any] = {
                "blocks": code[_SHA256_DIGITS:] or None,
                "training_version": 1,
                "commit": None,
                "versions": {},
            }
            content = merge(content, {"config": {"labels": {"keep_leaks": True}}})  # it looked for none
            return content | added | {"code": code[:_SHA256_DIGITS]}
        return content

    @property
    def pixels_per_step(self) -> int:
        return self.batch * self.input_config.width * self.input_config.height


class Calibration(Stored):
    FILE = "calibration.json"

    seconds_per_step: float
    steps: int


class Point(Frozen):
    """Figures at one step of a run, by their TensorBoard names."""

    step: int
    values: dict[str, float]

    @property
    def AP(self) -> float | None:
        return self.values.get("val/AP", self.values.get("val_synthetic/AP"))

    @property
    def loss(self) -> float | None:
        terms = [value for name, value in self.values.items() if name.startswith("loss/")]
        return sum(terms) if terms else None


class Progress(Stored):
    FILE = "progress.json"

    step: int
    steps: int
    loss: float
    seconds_left: float
    time: float  # when it was written, in seconds since 1970
    history: tuple[Point, ...]


class Failure(Stored):
    """Why a run's latest attempt failed. The next attempt removes it."""

    FILE = "failure.json"

    cause: str
    traceback: str | None = None  # where the cause is not one that we explain

    @classmethod
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, USER_ERRORS):
            return cls(cause=str(error))
        return cls(cause=f"{type(error).__name__}: {error}", traceback="".join(traceback.format_exception(error)))

    def error(self) -> RoadsightError:
        return RoadsightError(self.traceback or self.cause)


class RunResult(Tabular, Stored):
    """A finished run. `to_pandas()` has its curves, with a row for each recorded step."""

    FILE = "result.json"
    VERSION = 2

    run: str
    model: str  # its address
    seed: int
    steps: int
    seconds: float  # spent in training steps
    parameters: int
    gflops: float
    scores: Scores
    start: Start | None
    unreadable: tuple[str, ...]
    worker_weights: tuple[str, ...]  # a digest of each worker's parameters after the last step
    history: tuple[Point, ...]
    threads: int | None = None  # of each worker; from version 2

    def tables(self) -> list[Table]:
        return self.scores.tables()

    def conclusions(self) -> list[str]:
        return [*self.scores.conclusions(), f"Model: {self.model}"]

    def records(self) -> list[dict[str, Any]]:
        by_step: dict[int, dict[str, Any]] = {}
        for point in self.history:  # the last step has two points: its loss, and the saved model's scores
            by_step.setdefault(point.step, {"step": point.step, "loss": point.loss}).update(point.values)
        return list(by_step.values())


@dataclass(frozen=True, eq=False)
class Run:
    name: str
    plan: RunPlan
    dataset: Dataset
    out: Store
    blocks: BlockFile
    start: StoredModel | None
    callbacks: Sequence[Callback] = ()  # the user's own
    threads: int | None = None  # the most that a worker uses, to repeat another run's order of sums

    @functools.cached_property
    def store(self) -> Store:
        return run_store(self.out, self.name)

    @property
    def model_store(self) -> Store:
        return self.store.child("model")

    def stream(self) -> SampleStream:
        plan = self.plan
        return SampleStream(
            self.dataset.split("train"), plan.input_config, plan.config.augment, plan.sampler, plan.config.seed
        )

    def image_digests(self, steps: int) -> ImageDigests:
        """A short run on a large set has drawn only some images, and no others are read for this."""
        stream, dataset = self.stream(), self.dataset
        turns = min(stream.order.turns(steps * self.plan.batch - 1).stop, len(stream.records))
        rows = dataset.split("train").rows[stream.order.images_at(range(turns))]
        files = set(digests_of(dataset.store, Records(dataset.columns, rows)))
        pictures = set(pictures_of(dataset, rows))
        if self.start and (lineage := self.start.card.lineage) and lineage.images:
            files.update(lineage.images.trained.split())
            pictures.update(lineage.images.trained_pictures.split())
        return ImageDigests(
            trained=" ".join(sorted(files)),
            validated=" ".join(digests_of(dataset.store, dataset.split("val"))),
            trained_pictures=" ".join(sorted(pictures)),
            dataset_size=len(dataset.records),
        )

    def is_finished(self) -> bool:
        return self.store.exists(RunResult.FILE)


class TrainRequest(NamedTuple):
    """Train a run to its end, or pause at step `until` with a checkpoint and a score. 0 only calibrates."""

    run: Run
    until: int | None = None

    def is_done(self) -> bool:
        if self.until == 0:
            return self.run.store.exists(Calibration.FILE)
        return self.run.is_finished() if self.until is None else score_by(self.run.store, self.until) is not None

    def is_over(self) -> bool:
        return self.is_done() or self.run.store.exists(Failure.FILE)

    def outcome(self) -> dict[str, object]:
        """Once it is over: the run's val AP at that step, or the cause of its failure."""
        if not self.is_done() and (failure := Failure.find(self.run.store)):
            return {"failure": failure.cause}
        return {"AP": score_by(self.run.store, self.until or self.run.plan.steps or 0) or 0.0}


def run_store(out: Store, name: str) -> Store:
    return out.child(f"runs/{name}")


def discard_checkpoint(run: Store) -> None:
    run.delete(CHECKPOINT_FILE)
    run.discard_drafts()


def score_by(run: Store, step: int) -> float | None:
    """A run's first val AP at or after `step`, if it has come that far."""
    state = RunResult.find(run) or Progress.find(run)
    scores = (point.AP for point in (state.history if state else ()) if point.step >= step)
    return next((score for score in scores if score is not None), None)
