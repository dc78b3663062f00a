"""The training loop. Every worker runs it, alone or under DDP, and it resumes by itself."""

import copy
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import safetensors.torch
import torch
from torch import Tensor

from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import Matching, require_mostly_readable
from roadsight.inference.model_files import pack
from roadsight.inference.predictor import Predictor
from roadsight.training import checkpoint
from roadsight.training.batches import Batches
from roadsight.training.calibration import planned_steps
from roadsight.training.callbacks.base import Callback
from roadsight.training.callbacks.checkpointer import Checkpointer
from roadsight.training.callbacks.mlflow import MlflowLogger
from roadsight.training.callbacks.progress import ProgressWriter
from roadsight.training.callbacks.tensorboard import TensorBoardLogger
from roadsight.training.finishing import finish
from roadsight.training.frames import Frames
from roadsight.training.run import Point, Run, TrainRequest, discard_checkpoint
from roadsight.training.train_step import TrainStep
from roadsight.training.validation import curve_values, detect_on_val, validation_steps
from roadsight.training.worker import Worker

MAX_LOSS_POINTS = 500  # in a run's history; callbacks get them all
_STEPS_PER_SYNC = {"cpu": 10, "cuda": 50}  # a sync waits for the device


def training_steps(
    request: TrainRequest, worker: Worker, frames: Frames, callbacks: Sequence[Callback] = ()
) -> Iterator[None]:
    """Train as requested, yielding after each step. A run that reaches its end has its model and result in its folder.

    `callbacks` are called on every worker. The run's own, and those that write its files, are called on the first.
    """
    run = request.run
    torch.set_num_threads(worker.cpus)
    batches = Batches(run, worker, frames)
    steps = planned_steps(run, worker, batches)
    if request.until != 0:
        on_first = _first_workers_callbacks(run) if worker.leads else []
        yield from Trainer(run, worker, steps, request.until, [*on_first, *callbacks]).fit(batches)


def _first_workers_callbacks(run: Run) -> list[Callback]:
    mlflow = [MlflowLogger(run.plan.config.mlflow)] if run.plan.config.mlflow else []
    return [TensorBoardLogger(), ProgressWriter(), Checkpointer(), *mlflow, *run.callbacks]


class Trainer:
    """One attempt at a run, from its checkpoint if it has one. Callbacks may read its public attributes."""

    def __init__(self, run: Run, worker: Worker, steps: int, until: int | None, callbacks: Sequence[Callback]) -> None:
        """The run has `steps` in all, and this attempt pauses at step `until` if that is given."""
        self.run, self.worker, self.steps = run, worker, steps
        self.train_step = TrainStep(run, worker.device)
        self.state = checkpoint.resume(run.store, self.train_step, min(run.threads or worker.cpus, worker.cpus))
        self.last_step = min(max(until or steps, self.state.step + 1), steps)
        self._callbacks = callbacks
        self._steps_per_sync = _STEPS_PER_SYNC[worker.device.type]
        self._validations = (validation_steps(run, steps, self._steps_per_sync) | {self.last_step}) - {steps}

    def fit(self, batches: Batches) -> Iterator[None]:
        """Train, yielding after each step, so that several runs can take turns on one GPU."""
        torch.set_num_threads(min(self.state.threads, self.worker.cpus))
        with ExitStack() as stack:
            for callback in self._callbacks:
                callback.on_start(self)
                stack.callback(callback.close)
            yield from self._take_steps(batches)
            if self.last_step == self.steps:
                self._end()

    def _take_steps(self, batches: Batches) -> Iterator[None]:
        state, losses, since = self.state, [], time.perf_counter()
        for batch in batches.of(range(state.step, self.last_step), self.steps):
            losses.append(self.train_step.step(batch, state.step, self.steps))
            state.step += 1
            state.unreadable.update(batch.unreadable)
            yield
            if state.step % self._steps_per_sync == 0 or state.step == self.last_step:
                terms = self._sync(losses)
                require_mostly_readable(state.unreadable, len(batches.stream.records))
                state.seconds += time.perf_counter() - since
                self._log(terms)
                losses, since = [], time.perf_counter()

    def _sync(self, losses: list[Tensor]) -> dict[str, float]:
        """Pool what the workers saw since the last sync, so that all of them go on or all of them stop."""
        own = torch.stack(losses).mean(dim=0).cpu(), self.train_step.ema.is_finite(), self.state.unreadable
        terms, finite, unreadable = zip(*self.worker.gather(own), strict=True)
        self.state.unreadable = set().union(*unreadable)
        mean = torch.stack(terms).mean(dim=0)
        if not (mean.isfinite().all() and all(finite)):
            raise RoadsightError(f"training diverged to NaN by step {self.state.step}; lower optimizer.learning_rate")
        return dict(zip(self.train_step.model.loss_terms, mean.tolist(), strict=True))

    def _log(self, terms: dict[str, float]) -> None:
        step, history = self.state.step, self.state.history
        values = {f"loss/{name}": term for name, term in terms.items()}
        values["learning_rate"] = self.train_step.rate(step - 1, self.steps)
        if validates := step in self._validations:
            values |= self._validate()
        point = Point(step=step, values=values)
        is_due = not history or step - history[-1].step >= self.steps / MAX_LOSS_POINTS
        if is_due or validates or step == self.last_step:
            history.append(point)
        for callback in self._callbacks:
            callback.on_log(self, point)

    def _validate(self) -> dict[str, float]:
        model = copy.deepcopy(self.train_step.ema.model)
        if self.worker.count > 1:  # each has batch statistics of its own, and the first's are the run's
            model.load_state_dict(safetensors.torch.load(self.worker.from_first(lambda: pack(model.state_dict()))))
        findings = detect_on_val(Predictor(model, self.run.plan.detector, self.worker.device), self.run, self.worker)
        return self.worker.from_first(lambda: curve_values(Matching(findings).scores))

    def _end(self) -> None:
        result = finish(self.run, self.train_step, self.state, self.worker)
        for callback in self._callbacks:
            callback.on_end(self, result)
        if self.worker.leads:  # last, since it marks the run as finished
            result.save(self.run.store)
            discard_checkpoint(self.run.store)
