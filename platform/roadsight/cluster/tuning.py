"""A sweep on Ray Tune: Optuna proposes the trials, and ASHA stops the poor ones."""

from typing import Any

from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from roadsight.cluster.launcher import OnRay
from roadsight.cluster.trials import TrialSpecs
from roadsight.studies.sampling import Sampling
from roadsight.studies.search import Search
from roadsight.training.placement import Placement


def run_trials(search: Search, launcher: OnRay) -> None:
    """Train the sweep's interrupted and new trials."""

    def options(placement: Placement) -> dict[str, object]:
        searcher = _Searcher(search, TrialSpecs(placement))
        return {"search_alg": searcher, "scheduler": _Scheduler(search), "num_samples": -1}

    launcher.sweep(options, is_over=lambda: not search.trials_left)


class _Scheduler(ASHAScheduler):
    """ASHA, whose decisions go into sweep.json. Those that are there already stand."""

    def __init__(self, search: Search) -> None:
        self._search, self._factor = search, search.sweep.stopping.factor
        super().__init__("length", "AP", "max", self._factor ** len(search.state.rungs), reduction_factor=self._factor)

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        if "error" in result:  # which ends the experiment
            return self.STOP
        number, rung = trial.config["number"], result["rung"]
        scores = self._search.state.trials[number].scores
        if rung >= len(scores) and "failure" in result:
            self._search.fail(number, result["failure"])
            return self.STOP
        # A short run's rungs are rounded to whole steps, so ASHA gets lengths in units of the first.
        score = scores[rung] if rung < len(scores) else result["AP"]
        decision = super().on_trial_result(tune_controller, trial, {"length": self._factor**rung, "AP": score})
        if rung == len(scores):
            self._search.record(number, score, is_promising=decision == self.CONTINUE)
        known = self._search.state.trials[number]
        return self.CONTINUE if known.state == "running" or rung + 1 < len(known.scores) else self.STOP


class _Searcher(OptunaSearch):
    """First the trials of sweep.json, so that ASHA learns their scores; then the baseline or Optuna's."""

    def __init__(self, search: Search, specs: TrialSpecs) -> None:
        self._search, self._sampling, self._specs = search, Sampling(search.state), specs
        super().__init__(self._sampling.distributions, "fitness", "max", sampler=self._sampling.sampler())
        self._next = 0  # the number of the trial to suggest
        self._live: dict[str, int] = {}  # numbers, by Tune's ids
        self._drawn: set[int] = set()

    def suggest(self, trial_id: str) -> Any:
        while (number := self._next) < max(self._search.sweep.trials, len(self._search.state.trials)):
            if number == len(self._search.state.trials):
                self._search.add(self._draw(number) if number else {})
            if self._search.shares_a_run(number, self._live.values()):
                return None  # until the other is over
            self._next += 1
            if (run := self._search.prepare(number)) or self._search.state.trials[number].scores:
                self._live[trial_id] = number
                pauses = [*self._search.state.rungs[:-1], None]
                return {"number": number, "spec": self._specs.make([run] if run else [], pauses)}
            self._tell(number)
        return self.FINISHED

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Only a trial's end counts."""

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self._tell(self._live.pop(trial_id))

    def save(self, checkpoint_path: str) -> None:
        """sweep.json holds the searcher's state."""

    def _draw(self, number: int) -> dict[str, Any]:
        self._drawn.add(number)
        return self._sampling.params(super().suggest(str(number)) or {})

    def _tell(self, number: int) -> None:
        trial = self._search.state.trials[number]
        if number in self._drawn:
            super().on_trial_complete(str(number), {"fitness": trial.fitness})
        elif point := self._sampling.point(trial):
            self.add_evaluated_point(point, trial.fitness)
