"""A sweep's trials, as they are stored after every change. It is all that a resumed sweep needs."""

import hashlib
from typing import Any, Literal, Self

from data_connectors.storage import Store
from roadsight.documents import Frozen, Stored
from roadsight.inference.card import DataOrigin
from roadsight.studies import sweep_tables
from roadsight.studies.experiment import Promotion
from roadsight.studies.space import Params, value_in
from roadsight.studies.sweep import Sweep
from roadsight.tables import Table, Tabular

MAX_SHOWN_TRIALS = 10


def sweep_key(sweep: Sweep, baseline_run: str) -> str:
    decisive = baseline_run + sweep.model_dump_json(include={"space", "stopping", "search_seed"})
    return hashlib.sha256(decisive.encode()).hexdigest()[:16]


class Trial(Frozen):
    number: int  # 0 is the baseline
    params: Params  # none for the baseline
    run: str | None  # None if its settings could not be planned
    state: Literal["running", "stopped", "finished", "failed"] = "running"
    scores: tuple[float, ...] = ()  # val AP at each rung that it has reached
    failure: str | None = None

    @property
    def fitness(self) -> float:
        """Ranks trials by how far they came, and then by their AP there. One that failed is the worst."""
        return 0 if self.state == "failed" or not self.scores else len(self.scores) + self.scores[-1]


class SweepResult(Tabular, Stored):
    """A sweep so far. `to_pandas()` has a row for each trial, as `table.csv` does."""

    FILE = "sweep.json"
    VERSION = 2

    key: str  # a hash of all that makes two sweeps the same, which their number of trials does not
    sweep: Sweep
    data: DataOrigin
    rungs: tuple[int, ...]  # in steps; the last is a trial's full length
    time: float  # of the last change, in seconds since 1970
    trials: tuple[Trial, ...] = ()
    # Once all trials are over:
    importance: dict[str, float] | None = None  # each setting's part in what made trials good
    model: str | None = None
    config: str | None = None
    report: str | None = None
    promotion: Promotion | None = None

    @property
    def best(self) -> Trial | None:
        finished = [trial for trial in self.trials if trial.state == "finished"]
        return max(finished, key=lambda trial: trial.scores[-1], default=None)

    @property
    def steps_taken(self) -> int:
        return sum(self.rungs[len(trial.scores) - 1] for trial in self.trials if trial.scores)

    def values_of(self, trial: Trial) -> Params:
        """In the order of the space. The baseline's are None where it leaves them to an automatic choice."""
        baseline = None if trial.params else self.sweep.config({})
        return {path: value_in(baseline, path) if baseline else trial.params[path] for path in self.sweep.space}

    def tables(self) -> list[Table]:
        tables = sweep_tables.trial_table(self, MAX_SHOWN_TRIALS), sweep_tables.importance_table(self)
        return [table for table in tables if table]

    def conclusions(self) -> list[str]:
        return sweep_tables.conclusions(self)

    def records(self) -> list[dict[str, Any]]:
        return sweep_tables.trial_records(self)

    @classmethod
    def resume(cls, out: Store, key: str) -> Self | None:
        """The sweep with this key, if `out` has ever held it. Any other there is put aside."""
        present = cls.find(out)
        if present is None or present.key == key:
            return present
        # In 0.1.0, a baseline whose length was in epochs had another name than the first trial's run.
        if present.trials and sweep_key(present.sweep, present.trials[0].run or "") == key:
            return present
        present.save(out.child(f"earlier/{present.key}"))
        return cls.find(out.child(f"earlier/{key}"))
