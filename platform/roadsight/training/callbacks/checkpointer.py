from __future__ import annotations

import time
from typing import TYPE_CHECKING

from roadsight.training import checkpoint
from roadsight.training.callbacks.base import Callback
from roadsight.training.run import Point

if TYPE_CHECKING:
    from roadsight.training.trainer import Trainer

_CHECKPOINT_SECONDS = 30.0
_TRAINING_PER_SAVING = 50  # a slow save is made less often


class Checkpointer(Callback):
    """Saves a checkpoint now and then, and at the attempt's last step."""

    def __init__(self) -> None:
        self._due = 0.0  # at once, so that storage which cannot take a checkpoint fails the run early

    def on_log(self, trainer: Trainer, point: Point) -> None:
        now = time.monotonic()
        if point.step == trainer.last_step or now >= self._due:
            checkpoint.save(trainer.run.store, trainer.train_step, trainer.state)
            self._due = now + max(_CHECKPOINT_SECONDS, _TRAINING_PER_SAVING * (time.monotonic() - now))
