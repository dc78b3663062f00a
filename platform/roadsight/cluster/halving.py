"""Ray Tune's ASHA, told of trials by their numbers, so that a resumed sweep can tell it of the earlier ones."""

from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, TrialScheduler


class Halving:
    def __init__(self, rungs: int, factor: int) -> None:
        """`rungs` counts the end."""
        self._factor = factor
        self._asha = ASHAScheduler("share", "AP", "max", factor**rungs, grace_period=1, reduction_factor=factor)

    def keeps(self, number: int, rung: int, score: float) -> bool:
        """Whether a trial goes on. The baseline always does, since the others are measured against it."""
        trial: Any = SimpleNamespace(trial_id=number)
        controller: Any = None
        if rung == 0:
            self._asha.on_trial_add(controller, trial)
        decision = self._asha.on_trial_result(controller, trial, {"share": self._factor**rung, "AP": score})
        return decision == TrialScheduler.CONTINUE or number == 0
