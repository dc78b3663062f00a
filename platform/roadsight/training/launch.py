"""Start a run, in this process or elsewhere, and follow it to its result."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Protocol, Self

from pydantic import NonNegativeInt, PositiveInt, model_validator

from data_connectors.errors import StorageError
from roadsight.documents import Frozen
from roadsight.errors import RoadsightError
from roadsight.training.run import Progress, Run, RunResult, Team

_log = logging.getLogger(__name__)
_POLL_SECONDS = 1.0

OnProgress = Callable[[Progress], None]


class Resources(Frozen):
    """What the user asked to train on."""

    num_workers: PositiveInt | None = None
    gpus: NonNegativeInt | None = None  # in all; by default one for each worker, where there are any
    address: str | None = None

    @model_validator(mode="after")
    def _one_gpu_each(self) -> Self:
        if self.gpus and self.num_workers and self.gpus != self.num_workers:
            raise ValueError(f"each worker takes one GPU, so --gpus {self.gpus} needs --num-workers {self.gpus}")
        return self

    @property
    def workers(self) -> int:
        return self.num_workers or self.gpus or 1

    def team(self, gpus_available: float, where: str) -> Team:
        gpus = (self.workers if gpus_available else 0) if self.gpus is None else self.gpus
        if gpus > gpus_available:
            raise RoadsightError(f"the run needs {gpus} GPU{'s' * (gpus > 1)}, and {where} {gpus_available:g}")
        return Team(workers=self.workers, device="cuda" if gpus else "cpu")


class Launcher(Protocol):
    team: Team

    def launch(self, run: Run) -> None:
        """Return once the run's result is in its folder."""


class InProcess:
    def __init__(self, resources: Resources) -> None:
        import torch  # not before it is needed: it takes seconds

        self.team = resources.team(torch.cuda.device_count(), "this machine has")

    def launch(self, run: Run) -> None:
        import torch

        from roadsight.training.loop import train
        from roadsight.training.worker import Worker

        train(run, Worker(torch.device(self.team.device), cpus=torch.get_num_threads()))


def complete(run: Run, launcher: Launcher, on_progress: OnProgress | None = None) -> RunResult:
    """Train a new run, resume an interrupted one, or reuse a finished one."""
    plan, framing = run.plan, run.plan.framing
    if run.store.exists(RunResult.FILE):
        _log.info("Reusing finished run %s", run.name)
    else:
        verb = "Resuming" if run.store.exists(Progress.FILE) else "Starting"
        samples = f"{plan.batch} samples of {framing.width}x{framing.height} a step"
        _log.info("%s run %s: %s, %s, %d x %s", verb, run.name, plan.config.model, samples, *dict(plan.team).values())
        plan.save(run.store)
        with _following(run, on_progress):
            launcher.launch(run)
    result = RunResult.load(run.store)
    if result.unreadable:
        _log.warning("Left out %d damaged images: %s", len(result.unreadable), ", ".join(result.unreadable))
    return result.model_copy(update={"model": run.model_store.address})  # the folder may have moved


@contextmanager
def _following(run: Run, on_progress: OnProgress | None) -> Iterator[None]:
    """Pass on the run's progress file, which reads the same wherever the workers are."""
    finished = threading.Event()

    def follow(report: OnProgress) -> None:
        seen, is_over = None, False
        while not is_over:
            is_over = finished.wait(_POLL_SECONDS)
            with suppress(StorageError):  # not there yet; a real fault of the storage stops the run itself
                if (progress := Progress.load(run.store)) != seen:
                    report(seen := progress)

    if on_progress is None:
        yield
        return
    follower = threading.Thread(target=follow, args=[on_progress], daemon=True)
    follower.start()
    try:
        yield
    finally:
        finished.set()
        follower.join()
