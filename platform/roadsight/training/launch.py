"""Start runs, in this process or elsewhere, and bring each to its result or its failure."""

import logging
from collections.abc import Callable, Sequence
from typing import Protocol, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from roadsight.documents import Frozen
from roadsight.errors import RoadsightError
from roadsight.training.callbacks.mlflow import require_server
from roadsight.training.following import OnProgress, following
from roadsight.training.run import (
    CHECKPOINT_FILE,
    Calibration,
    DistributedConfig,
    Failure,
    Run,
    RunPlan,
    RunResult,
    TrainRequest,
)

_log = logging.getLogger(__name__)

_PIXELS_THAT_FILL_A_GPU = 4_500_000  # in one step
MAX_ON_A_GPU = 4


class Resources(Frozen):
    """What the user asked to train on."""

    num_workers: PositiveInt | None = None
    gpus: NonNegativeInt | None = None  # in all; by default one for each worker, where there are any
    address: str | None = None
    runs_per_gpu: PositiveInt | None = None

    @model_validator(mode="after")
    def _one_gpu_each(self) -> Self:
        if self.gpus and self.num_workers and self.gpus != self.num_workers:
            raise ValueError(f"each worker takes one GPU, so --gpus {self.gpus} needs --num-workers {self.gpus}")
        return self

    @property
    def workers(self) -> int:
        return self.num_workers or self.gpus or 1

    def distributed(self, gpus_available: float, where: str) -> DistributedConfig:
        gpus = (self.workers if gpus_available else 0) if self.gpus is None else self.gpus
        if gpus > gpus_available:
            raise RoadsightError(f"the run needs {gpus} GPU{'s' * (gpus > 1)}, and {where} {gpus_available:g}")
        return DistributedConfig(workers=self.workers, device="cuda" if gpus else "cpu")

    def at_once(self, runs: Sequence[Run]) -> int:
        """How many of these runs one process trains side by side. By default, as many small ones as fill its GPU."""
        plans = [run.plan for run in runs]
        if plans[0].distributed != DistributedConfig(device="cuda"):
            return 1
        if self.runs_per_gpu or not all(plan.detector.spec.is_static for plan in plans):
            return self.runs_per_gpu or 1  # steps that are not replayed need the whole interpreter
        return min(max(_PIXELS_THAT_FILL_A_GPU // max(plan.pixels_per_step for plan in plans), 1), MAX_ON_A_GPU)


class Launcher(Protocol):
    distributed: DistributedConfig

    def expect(self, runs: Sequence[Run]) -> None:
        """Say which runs are to come, or ones like them, so that the hardware is shared out between that many."""

    def launch(self, requests: Sequence[TrainRequest]) -> None:
        """Start the requests in order, and return once each is done or has a failure in its folder."""

    def measure[T](self, work: Callable[[], T]) -> T:
        """Once training is over: do some work on the kind of device that trained."""


class InProcess:
    def __init__(self, resources: Resources) -> None:
        import torch  # not before it is needed: it takes seconds

        self.resources = resources
        self.distributed = resources.distributed(torch.cuda.device_count(), "this machine has")

    def expect(self, runs: Sequence[Run]) -> None:
        """Whatever their number, each run has all the CPUs."""

    def launch(self, requests: Sequence[TrainRequest]) -> None:
        import torch

        from roadsight.training.scheduler import train
        from roadsight.training.worker import Worker

        worker = Worker.alone(self.distributed.device, torch.get_num_threads())
        train(requests, worker, self.resources.at_once([request.run for request in requests]))

    def measure[T](self, work: Callable[[], T]) -> T:
        return work()


def prepare(run: Run) -> None:
    """Make a run's folder ready for another attempt."""
    plan = run.plan
    if plan.config.mlflow:
        require_server(plan.config.mlflow)
    if run.store.exists(CHECKPOINT_FILE) and (earlier := RunPlan.find(run.store)):  # the software that began it
        plan = plan.model_copy(update=earlier.model_dump(include={"code", "commit", "versions"}))
    plan.save(run.store)
    run.store.delete(Failure.FILE)


def calibrate(runs: Sequence[Run], launcher: Launcher) -> list[int | Failure]:
    """Each run's number of steps. A length in minutes is timed once, and then stays."""
    timings = [TrainRequest(run, until=0) for run in runs if run.plan.steps is None]
    if requests := [request for request in timings if not request.is_done()]:
        _log.info("Timing a few steps")
        for request in requests:
            prepare(request.run)
        launcher.launch(requests)
    return [run.plan.steps or _calibrated_steps(run) for run in runs]


def _calibrated_steps(run: Run) -> int | Failure:
    calibration = Calibration.find(run.store)
    return calibration.steps if calibration else Failure.load(run.store)


def complete(
    runs: Sequence[Run], launcher: Launcher, on_progress: OnProgress | None = None
) -> list[RunResult | Failure]:
    """Train the new runs, resume the interrupted and the failed ones, and reuse the finished ones."""
    pending = [run for run in runs if not run.is_finished()]
    if reused := [run.name for run in runs if run not in pending]:
        _log.info("Reusing what has finished: %s", ", ".join(reused))
    if pending:
        if held_out := pending[0].dataset.held_out():
            _log.info("The data has no val split, so %d images are held out", len(held_out))
        # An interrupted study shares out the CPUs as it did before, and so ends with the same weights.
        launcher.expect(runs if any(run.store.exists(RunPlan.FILE) for run in pending) else pending)
        for run in pending:
            prepare(run)
        with following(pending, on_progress):
            launcher.launch([TrainRequest(run) for run in pending])
    outcomes = [_outcome(run) for run in runs]
    if unreadable := sorted({key for item in outcomes if isinstance(item, RunResult) for key in item.unreadable}):
        _log.warning("Left out %d damaged images: %s", len(unreadable), ", ".join(unreadable))
    return outcomes


def _outcome(run: Run) -> RunResult | Failure:
    result = RunResult.find(run.store)
    # The stored address is out of date if the folder has moved.
    return result.model_copy(update={"model": run.model_store.address}) if result else Failure.load(run.store)
