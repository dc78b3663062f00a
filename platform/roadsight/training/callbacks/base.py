from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roadsight.training.run import Point, RunResult
    from roadsight.training.trainer import Trainer


class Callback:
    """Is told of a run as it trains. Override what you need; an error that you raise fails the run."""

    def on_start(self, trainer: Trainer) -> None:
        """Called before the first step of each attempt. `trainer.state.step` is above 0 if the run resumes."""

    def on_log(self, trainer: Trainer, point: Point) -> None:
        """Called every few steps with the mean losses and the learning rate, and now and then with val scores."""

    def on_end(self, trainer: Trainer, result: RunResult) -> None:
        """Called once the model is saved and scored."""

    def close(self) -> None:
        """Called when an attempt that started is over, whether the run ended, paused or failed."""
