from __future__ import annotations

import time
from typing import TYPE_CHECKING

from roadsight.training.callbacks.base import Callback
from roadsight.training.run import Point, Progress

if TYPE_CHECKING:
    from roadsight.training.trainer import Trainer

_PROGRESS_SECONDS = 2.0


class ProgressWriter(Callback):
    """Keeps progress.json up to date, which the command line and the dashboard read."""

    def on_start(self, trainer: Trainer) -> None:
        self._first_step = trainer.state.step
        self._started = self._due = time.monotonic()

    def on_log(self, trainer: Trainer, point: Point) -> None:
        now = time.monotonic()
        if point.step == trainer.last_step or now >= self._due:
            seconds_per_step = (now - self._started) / (point.step - self._first_step)
            Progress(
                step=point.step,
                steps=trainer.steps,
                loss=point.loss,
                seconds_left=seconds_per_step * (trainer.steps - point.step),
                time=time.time(),
                history=trainer.state.history,
            ).save(trainer.run.store)
            self._due = now + _PROGRESS_SECONDS
