"""A sweep on Ray Tune. Trials hold no CPUs: each asks the Ray Train crew to bring its run to the next rung."""

import io
import tempfile
from collections import deque
from contextlib import redirect_stdout
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search.optuna import OptunaSearch

from data_connectors.storage import open_store
from roadsight.cluster.crew import Crew
from roadsight.cluster.desk import Ticket
from roadsight.cluster.halving import Halving
from roadsight.cluster.session import set_defaults
from roadsight.errors import RoadsightError
from roadsight.studies.sampling import Sampling
from roadsight.studies.search import Search
from roadsight.training.run import Failure, RunResult, run_store, score_by

# sweep.json is the sweep's record, so Tune need keep none; and Ctrl-C stays ours.
_SWITCHED_OFF = ("AUTO_CALLBACK_LOGGERS", "STRICT_METRIC_CHECKING", "SIGINT_HANDLER")
MAX_TRIAL_RESTARTS = 10


def run_trials(search: Search, crew: Crew) -> None:
    searcher = _Searcher(search, crew)
    trainable = tune.with_parameters(_Trial, desk=crew.desk, out=search.out.address, rungs=search.state.rungs)
    set_defaults({f"TUNE_DISABLE_{name}": "1" for name in _SWITCHED_OFF})
    with tempfile.TemporaryDirectory(prefix="roadsight-") as scratch, redirect_stdout(io.StringIO()):
        # Not a Tuner, which would pickle the searcher and all that it refers to.
        analysis = tune.run(
            trainable,
            search_alg=searcher,
            scheduler=_Scheduler(search),
            num_samples=search.trials_left,
            max_concurrent_trials=crew.places,
            resources_per_trial={"cpu": 0, "memory": 1_000_000},
            reuse_actors=True,
            max_failures=MAX_TRIAL_RESTARTS,
            raise_on_failed_trial=False,
            storage_path=scratch,
            verbose=0,
        )
    crew.train([])  # raises whatever has stopped the crew
    if search.trials_left:
        cause = next((trial.get_error() for trial in analysis.trials if trial.get_error()), "")
        raise RoadsightError(f"Ray Tune lost a trial; the same command resumes the sweep. {cause}")


class _Trial(tune.Trainable):
    """Holds nothing that the run's folder lacks, so it can be lost with its node."""

    def setup(self, config: dict[str, Any], desk: Any, out: str, rungs: tuple[int, ...]) -> None:  # type: ignore[override]
        self._desk, self._out, self._rungs = desk, open_store(out), rungs
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._name, self._rung = new_config["run"], new_config["rung"]
        return True

    def step(self) -> dict[str, Any]:
        if self._name is None:
            return {"done": True}
        run, rung, step = run_store(self._out, self._name), self._rung, self._rungs[self._rung]
        is_last = step == self._rungs[-1]
        is_there = run.exists(RunResult.FILE) if is_last else score_by(run, step) is not None
        if not is_there and ray.get(self._desk.train.remote([Ticket(self._name, None if is_last else step)])):
            return {"done": True, "crew_stopped": True}
        if failure := Failure.find(run):
            return {"done": True, "failure": failure.cause}
        self._rung += 1
        return {"rung": rung, "step": step, "AP": score_by(run, step) or 0.0, "done": is_last}


class _Scheduler(FIFOScheduler):
    def __init__(self, search: Search) -> None:
        super().__init__()
        self._search = search
        self._halving = Halving(len(search.state.rungs), search.sweep.stopping.factor)
        for trial in search.state.trials:
            for rung, score in enumerate(trial.scores):
                self._halving.keeps(trial.number, rung, score)

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        number = trial.config["number"]
        if "failure" in result:
            self._search.fail(number, result["failure"])
        elif result.get("rung") == len(self._search.state.trials[number].scores):  # else it is a restarted trial's
            keeps = self._halving.keeps(number, result["rung"], result["AP"])
            self._search.record(number, result["AP"], goes_on=keeps or not self._search.sweep.stopping.enabled)
        return self.CONTINUE if self._search.state.trials[number].state == "running" else self.STOP

    def on_trial_complete(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> None:
        self.on_trial_result(tune_controller, trial, result)


class _Searcher(OptunaSearch):
    """The baseline first, or the trials that a kill interrupted; then Optuna's."""

    def __init__(self, search: Search, crew: Crew) -> None:
        self._search, self._crew, self._sampling = search, crew, Sampling(search.state)
        trials = search.state.trials
        super().__init__(self._sampling.distributions, "fitness", "max", sampler=self._sampling.sampler())
        self._interrupted = deque(trial for trial in trials if trial.state == "running")
        self._numbers: dict[str, int] = {}
        self._drawn: set[str] = set()
        self._has_stopped = False
        for trial in trials:
            if trial.state != "running" and (point := self._sampling.point(trial)):
                self.add_evaluated_point(point, trial.fitness)

    def suggest(self, trial_id: str) -> Any:
        number, params, rung = len(self._search.state.trials), {}, 0
        if self._has_stopped:
            return self.FINISHED
        if self._interrupted:
            trial = self._interrupted.popleft()
            number, params, rung = trial.number, trial.params, len(trial.scores)
        elif number:
            params = self._sampling.params(super().suggest(trial_id) or {})
            self._drawn.add(trial_id)
        self._numbers[trial_id] = number
        if run := self._search.begin(number, params):
            self._crew.shelve([run])
        return {"number": number, "run": run.name if run else None, "rung": rung}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Only a trial's end counts."""

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        trial = self._search.state.trials[self._numbers[trial_id]]
        if trial.state == "running":
            self._has_stopped = True
            return
        if trial.run and not self._search.is_in_use(trial.run):
            self._crew.forget(trial.run)
        if trial_id in self._drawn:
            super().on_trial_complete(trial_id, {"fitness": trial.fitness})
        elif point := self._sampling.point(trial):
            self.add_evaluated_point(point, trial.fitness)

    def save(self, checkpoint_path: str) -> None:
        """sweep.json holds the searcher's state."""
