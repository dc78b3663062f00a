"""A Ray Tune experiment whose trials train. A trial holds nothing that its runs' folders lack, so it can be lost."""

import logging
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from hashlib import sha256
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune
from ray.tune.experiment import Trial

from data_connectors.errors import StorageError
from roadsight.cluster.session import fitting
from roadsight.errors import USER_ERRORS
from roadsight.training import faults
from roadsight.training.placement import Placement
from roadsight.training.run import Run, TrainRequest

_CHECK_SECONDS = 2
# The runs' folders and sweep.json are the record, so Tune need keep and print none.
_SETTINGS = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "RAY_AIR_NEW_OUTPUT": "0",
}


@dataclass(frozen=True)
class TrialSpec:
    """What a trial trains. It has several runs only where they share a GPU as streams."""

    placement: Placement
    parts: Sequence[dict[str, Any]]  # of each run, in Ray's object store
    pauses: Sequence[int | None]  # a `TrainRequest.until` for each of the trial's steps

    def runs(self) -> list[Run]:
        return [Run(**{name: ray.get(part) for name, part in parts.items()}) for parts in self.parts]


class TrialSpecs:
    """Makes specs that store once what their runs have in common, such as the dataset and the starting weights."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self._stored: dict[bytes, Any] = {}

    def make(self, runs: Sequence[Run], pauses: Sequence[int | None]) -> TrialSpec:
        parts = [{field.name: self._put(getattr(run, field.name)) for field in fields(run)} for run in runs]
        return TrialSpec(self._placement, parts, pauses)

    def _put(self, value: object) -> Any:
        key = sha256(cloudpickle.dumps(value)).digest()
        if key not in self._stored:
            self._stored[key] = ray.put(value)
        return self._stored[key]


class RunTrainable(tune.Trainable):
    """Each step trains to the next pause: in this actor, or with several workers by Ray Train."""

    def setup(self, config: dict[str, Any]) -> None:
        self._placement: Placement = config["spec"].placement
        self._frames: Any = None
        os.environ.update(self._placement.environment)  # before torch is imported

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def step(self) -> dict[str, Any]:
        spec: TrialSpec = self.config["spec"]
        requests = [TrainRequest(run, spec.pauses[self.iteration]) for run in spec.runs()]
        try:
            if pending := [request for request in requests if not request.is_over()]:
                self._train(pending)
            return {"rung": self.iteration, **(requests[0].outcome() if requests else {})}
        except (StorageError, faults.PlacementError) as error:
            return {"error": error}  # it concerns all trials; raised, it would only restart this one

    def _train(self, requests: Sequence[TrainRequest]) -> None:
        if self._placement.workers > 1:
            from roadsight.cluster.training import fit

            return fit(requests[0], self._placement)
        from roadsight.training import frames, scheduler, worker

        if unseen := faults.unseen_storage(requests[0].run, ray.util.get_node_ip_address()):
            raise unseen
        lone = worker.Worker.alone(requests[0].run.plan.distributed.device, self._placement.threads)
        self._frames = self._frames or frames.Frames(requests[0].run.dataset.store, lone.device)  # for later trials too
        return scheduler.train(requests, lone, at_once=len(requests), frames=self._frames)


class _Supervisor(tune.Callback):
    """Fails the runs whose workers keep dying, and ends the experiment on an error that concerns all trials."""

    def __init__(self, placement: Placement, check: Callable[[], None]) -> None:
        self._placement, self._check, self._due = placement, check, 0.0
        self._lost = faults.LostWorkers()

    def on_trial_result(self, iteration: int, trials: list[Trial], trial: Trial, result: Any, **info: Any) -> None:
        if "error" in result:
            raise result["error"]

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        cause = Path(trial.error_file).read_text().rpartition("Failure # ")[2].partition("\n")[2].strip()
        if "running low on memory" in cause and self._placement.trials > 1:
            raise faults.NodeMemoryError(cause)
        self._lost.add(trial.trial_id, trial.config["spec"].runs(), cause)

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        raise faults.PlacementError("an actor was lost between two trials")  # which Tune does not retry

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        if time.monotonic() >= self._due:
            self._check()
            self._due = time.monotonic() + _CHECK_SECONDS


def run_experiment(
    placement: Placement, check: Callable[[], None], is_over: Callable[[], bool], **options: Any
) -> None:
    """`options` are those of `tune.run`, and give each trial a "spec". `check` is called now and then."""
    # A trial that only starts a trainer must leave the CPUs to its workers.
    resources = {"CPU": placement.cpus, "GPU": placement.gpus} if placement.workers == 1 else {"memory": 1e6}
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)  # it logs a traceback for each loss
    try:
        with fitting(_SETTINGS), tempfile.TemporaryDirectory(prefix="roadsight-") as scratch:
            # Not a Tuner, which would pickle the searcher and all that it refers to.
            tune.run(
                RunTrainable,
                resources_per_trial=tune.PlacementGroupFactory([resources]),
                max_concurrent_trials=placement.trials,
                reuse_actors=True,
                max_failures=-1,
                callbacks=[_Supervisor(placement, check)],
                raise_on_failed_trial=False,
                storage_path=scratch,
                trial_dirname_creator=lambda trial: trial.trial_id,
                verbose=0,
                **options,
            )
    except tune.TuneError as wrapper:  # of what a callback or the scheduler raised
        if isinstance(wrapper.__context__, (*USER_ERRORS, faults.PlacementError)):
            raise wrapper.__context__ from None
        raise
    if not is_over():  # Tune returns on Ctrl-C
        raise KeyboardInterrupt
