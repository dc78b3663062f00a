"""What a folder's files and its Ray job say of a sweep, an ablation or plain training."""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal, NamedTuple

from roadsight.dashboard.folders import Folder, RunFiles
from roadsight.inference.card import DataOrigin
from roadsight.studies.results import StudyPlan, StudyResult
from roadsight.studies.space import Params
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.run import Failure

if TYPE_CHECKING:
    from roadsight.cluster.jobs import JobState

_SILENCE_SECONDS = 300  # after this long without a write, work that no job stands for counts as interrupted
_STOPPING_SECONDS = 15  # workers may write for this long after their job's end

State = Literal["waiting", "starting", "running", "stopping", "stopped", "interrupted", "failed", "finished"]


class Entry(NamedTuple):
    """A trial of a sweep, one seed of an ablation's row, or a plain run."""

    name: str
    state: str  # waiting, running, pruned, finished or failed
    run: RunFiles | None
    AP: float | None
    fitness: float
    failure: str | None
    values: Params

    @property
    def is_over(self) -> bool:
        return self.state not in ("waiting", "running")


@dataclass
class JobView:
    key: str
    name: str
    folder: Folder
    job: JobState | None

    @cached_property
    def experiment(self) -> SweepResult | StudyPlan | None:
        """The later, where a folder has held both."""
        experiments = (experiment for experiment in (self.folder.sweep, self.folder.study) if experiment)
        return max(experiments, key=_written, default=None)

    @property
    def kind(self) -> str:
        if self.experiment:
            return "sweep" if isinstance(self.experiment, SweepResult) else "ablation"
        return {"tune": "sweep", "ablate": "ablation"}[self.folder.launch.verb] if self.folder.launch else "training"

    @property
    def sweep(self) -> SweepResult | None:
        return self.experiment if isinstance(self.experiment, SweepResult) else None

    @property
    def verdict(self) -> StudyResult | None:
        plan, result = self.experiment, self.folder.verdict
        return result if isinstance(plan, StudyPlan) and result and result.started == plan.started else None

    @property
    def data(self) -> DataOrigin | None:
        if self.experiment:
            return self.experiment.data
        return next((entry.run.plan.data for entry in reversed(self.entries) if entry.run and entry.run.plan), None)

    @property
    def has_report(self) -> bool:
        return bool(self.verdict or (self.sweep and self.sweep.model))

    @cached_property
    def entries(self) -> list[Entry]:
        runs = self.folder.runs
        if isinstance(experiment := self.experiment, SweepResult):
            return _trials(experiment, runs)
        if experiment:
            seeds = experiment.study.seeds
            pairs = ((row, pair) for row, names in experiment.runs.items() for pair in zip(seeds, names, strict=False))
            return [_entry(f"{row}, seed {seed}", runs.get(name)) for row, (seed, name) in pairs]
        plain = [] if self.folder.launch else sorted(runs.values(), key=lambda run: run.time)
        return [_entry(f"{run.plan.detector.name} {run.name[:6]}", run) for run in plain if run.plan]

    def state_of(self, entry: Entry) -> str:
        return entry.state if entry.is_over or self.is_active else "paused"

    @property
    def total(self) -> int:
        return max(self.sweep.sweep.trials if self.sweep else 0, len(self.entries))

    @cached_property
    def done(self) -> int:
        return sum(entry.is_over for entry in self.entries)

    @cached_property
    def best(self) -> Entry | None:
        """Of those that have a model. An ablation's winner need not have the highest score of a single run."""
        finished = [entry for entry in self.entries if entry.state == "finished" and entry.run and entry.run.result]
        if verdict := self.verdict:
            row = verdict.row(verdict.winner)
            finished = [e for e in finished if row and e.run and e.run.name == row.runs[row.best_seed].run]
        return max(finished, key=lambda entry: entry.fitness, default=None)

    @cached_property
    def updated(self) -> float:
        times = [run.time for run in self.folder.runs.values()]
        launch = self.folder.launch
        return max(0, _written(self.experiment) if self.experiment else 0, launch.started if launch else 0, *times)

    @cached_property
    def state(self) -> State:
        launch = self.folder.launch
        if launch and self.job and self.job.is_active and not launch.failure:
            has_begun = any(run.time > launch.started for run in self.folder.runs.values())
            return "stopping" if launch.ended else "running" if has_begun else "starting"
        if self.failure:
            return "failed"
        if self.has_report or (self.kind == "training" and self.entries and self.entries[-1].state == "finished"):
            return "finished"
        if self._has_ended:
            return "stopped"
        if not self.updated:  # plain training writes no time before its first step
            return "waiting"
        return "running" if time.time() - self.updated < _SILENCE_SECONDS else "interrupted"

    @property
    def is_active(self) -> bool:
        return self.state in ("starting", "running", "stopping")

    @cached_property
    def failure(self) -> Failure | None:
        """Of the work as a whole."""
        if self._has_ended and (launch := self.folder.launch):
            if launch.failure:
                return launch.failure
            if self.job and self.job.status == "FAILED" and not launch.ended:  # it could not start, or was killed
                return Failure(cause="Ray reports that the job failed.", traceback=self.job.message)
        deciding = self.entries[-1:] if self.kind == "training" else self.entries
        if deciding and self.total == len(self.entries) and all(entry.failure for entry in deciding):
            return Failure(cause=deciding[0].failure)
        return None

    @property
    def _has_ended(self) -> bool:
        """Whether the dashboard's last attempt is over, and nothing has taken the work up since."""
        ended = (self.folder.launch and self.folder.launch.ended) or (self.job and self.job.ended)
        return bool(ended and self.updated < ended + _STOPPING_SECONDS)


def _written(experiment: SweepResult | StudyPlan) -> float:
    return experiment.time if isinstance(experiment, SweepResult) else experiment.started


def _entry(name: str, run: RunFiles | None) -> Entry:
    if run is None:
        return Entry(name, "waiting", None, None, 0, None, {})
    state = "finished" if run.result else "failed" if run.failure else "running" if run.progress else "waiting"
    cause = run.failure.cause if run.failure and not run.result else None
    return Entry(name, state, run, run.AP, run.AP or 0, cause, {})


def _trials(sweep: SweepResult, runs: dict[str, RunFiles]) -> list[Entry]:
    return [
        Entry(
            name=f"trial {trial.number}" if trial.number else "baseline",
            state="pruned" if trial.state == "stopped" else trial.state,
            run=runs.get(trial.run or ""),
            AP=trial.scores[-1] if trial.scores else None,
            fitness=trial.fitness,
            failure=trial.failure,
            values=sweep.values_of(trial),
        )
        for trial in sweep.trials
    ]
