"""What the first worker writes while a run trains: progress, curves and checkpoints."""

import time

from data_connectors.storage import Store
from roadsight.training import checkpoint
from roadsight.training.curves import Curves
from roadsight.training.run import Point, Progress
from roadsight.training.train_step import TrainStep

_CHECKPOINT_SECONDS = 30.0
_TRAINING_PER_SAVING = 50  # a slow save is made less often
_PROGRESS_SECONDS = 2.0
MAX_LOSS_POINTS = 500  # in a run's history; TensorBoard gets them all


class Recorder:
    def __init__(self, store: Store, train_step: TrainStep, journal: checkpoint.TrainState, steps: int) -> None:
        self.store = store
        self.train_step = train_step
        self.journal = journal
        self.steps = steps
        self._curves = Curves(store, journal.step)
        self._first_step, self._started = journal.step, time.monotonic()
        # The first checkpoint comes at once, so that storage which cannot take one fails the run early.
        self._next_progress = self._next_checkpoint = self._started

    def record(self, point: Point, is_last: bool) -> None:
        """`is_last` before the run ends or pauses."""
        history, now = self.journal.history, time.monotonic()
        self._curves.add(point)
        is_validation = any(name.startswith("val") for name in point.values)
        if is_last or is_validation or not history or point.step - history[-1].step >= self.steps / MAX_LOSS_POINTS:
            history.append(point)
        if is_last or now >= self._next_progress:
            pace = (now - self._started) / (point.step - self._first_step)
            left = pace * (self.steps - point.step)
            Progress(
                step=point.step, steps=self.steps, loss=point.loss, seconds_left=left, time=time.time(), history=history
            ).save(self.store)
            self._next_progress = now + _PROGRESS_SECONDS
        if is_last or now >= self._next_checkpoint:
            checkpoint.save(self.store, self.train_step, self.journal)
            self._curves.upload()
            self._next_checkpoint = now + max(_CHECKPOINT_SECONDS, _TRAINING_PER_SAVING * (time.monotonic() - now))

    def record_last(self, point: Point) -> None:
        self.journal.history.append(point)
        self._curves.add(point)
        self._curves.upload()

    def close(self) -> None:
        self._curves.close()
