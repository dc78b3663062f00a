"""A sweep's space and trials in Optuna's terms."""

import warnings
from collections.abc import Mapping
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from roadsight.studies.space import Choices, Params
from roadsight.studies.sweep_state import SweepResult, Trial

optuna.logging.set_verbosity(optuna.logging.ERROR)

MIN_TRIALS_TO_EXPLAIN = 4
_RANDOM_TRIALS = 6


class Sampling:
    """Optuna draws a choice's place in its list, so that a choice may be any value."""

    def __init__(self, state: SweepResult) -> None:
        self._state, self._sweep = state, state.sweep
        self.distributions = {path: self._distribution(path) for path in state.sweep.space}

    def sampler(self) -> optuna.samplers.BaseSampler:
        """After a kill, the same seed would draw the first trials again."""
        seed = self._sweep.search_seed + len(self._state.trials)
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)

    def params(self, drawn: Mapping[str, Any]) -> Params:
        space = self._sweep.space
        return {
            path: values.root[drawn[path]] if isinstance(values, Choices) else drawn[path]
            for path, values in space.items()
        }

    def point(self, trial: Trial) -> dict[str, Any] | None:
        """Where a trial lies in the space. The baseline may lie outside it."""
        point = {}
        for path, value in self._state.values_of(trial).items():
            values = self._sweep.space[path]
            if isinstance(values, Choices):
                value = values.root.index(value) if value in values.root else None
            if value is None or not _can_draw(self.distributions[path], value):
                return None
            point[path] = value
        return point

    def importance(self) -> dict[str, float]:
        """Empty while there are too few trials to say."""
        study = optuna.create_study(direction="maximize")
        for trial in self._state.trials:
            if trial.scores and (point := self.point(trial)):
                study.add_trial(
                    optuna.trial.create_trial(params=point, distributions=self.distributions, value=trial.fitness)
                )
        if len(study.trials) < MIN_TRIALS_TO_EXPLAIN:
            return {}
        with warnings.catch_warnings(action="ignore"):
            return optuna.importance.get_param_importances(
                study, evaluator=optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
            )

    def _distribution(self, path: str) -> BaseDistribution:
        values = self._sweep.space[path]
        if isinstance(values, Choices):
            return CategoricalDistribution(range(len(values.root)))
        if self._sweep.takes_fractions(path):
            return FloatDistribution(values.low, values.high, values.log, values.step)
        return IntDistribution(int(values.low), int(values.high), values.log, max(int(values.step or 1), 1))


def _can_draw(distribution: BaseDistribution, value: float) -> bool:
    """Optuna refuses a trial whose value lies outside a range, or between its steps."""
    try:
        optuna.trial.create_trial(params={"value": value}, distributions={"value": distribution}, value=0)
    except ValueError:
        return False
    return True
