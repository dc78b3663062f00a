"""A sweep's bookkeeping: plan each trial, store each score, and keep the best. Ray Tune makes the decisions."""

import logging
import time
from collections.abc import Iterable
from typing import Any

import yaml
from pydantic_core import to_jsonable_python

from data_connectors.dataset import Dataset
from data_connectors.errors import StorageError
from data_connectors.storage import Store
from model_defs.user_blocks import BlockFile
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.evaluation.scores import show
from roadsight.studies.experiment import BEST_FILE, CONFIRMATION_FILE, REPORT_FILE
from roadsight.studies.space import Params, applied, label
from roadsight.studies.sweep import Sweep
from roadsight.studies.sweep_state import SweepResult, Trial, sweep_key
from roadsight.training.config import override
from roadsight.training.launch import Launcher, calibrate, prepare
from roadsight.training.outputs import delete_own, write_own
from roadsight.training.planning import plan_run
from roadsight.training.publishing import publish
from roadsight.training.run import Failure, Run, RunResult, discard_checkpoint, run_store

_log = logging.getLogger(__name__)

_CONFIRMING_SEEDS = 3


class Search:
    def __init__(self, sweep: Sweep, dataset: Dataset, out: Store, launcher: Launcher, blocks: BlockFile) -> None:
        self.sweep, self.out = sweep, out
        self._planned: dict[int, Run | None] = {}  # the latest trial's run, so that it is planned once
        self._dataset, self._distributed, self._blocks = dataset, launcher.distributed, blocks
        baseline = plan_run(sweep.config({}), dataset, out, launcher.distributed, blocks)
        key = sweep_key(sweep, baseline.name)
        earlier = SweepResult.resume(out, key)
        trials = earlier.trials if earlier else ()
        launcher.expect([baseline] * sweep.trials)
        (steps,) = calibrate([baseline], launcher)
        if isinstance(steps, Failure):
            raise steps.error()
        rungs = sweep.stopping.steps(steps)
        self.state = SweepResult(key=key, sweep=sweep, data=baseline.plan.data, rungs=rungs, time=0, trials=trials)
        self._update()

    @property
    def trials_left(self) -> int:
        unfinished = sum(trial.state == "running" for trial in self.state.trials)
        return unfinished + max(self.sweep.trials - len(self.state.trials), 0)

    def add(self, params: Params) -> None:
        """Record the next trial."""
        trial = Trial(number=len(self.state.trials), params=params, run=None)
        self._put(trial)
        self._planned = {trial.number: self._plan(trial)}

    def shares_a_run(self, number: int, others: Iterable[int]) -> bool:
        """Whether a trial has the same values, and so the same run, as one of the others."""
        trials = self.state.trials
        return any(trials[other].run == trials[number].run for other in others)

    def prepare(self, number: int) -> Run | None:
        """The run of a trial, ready for another attempt. None if the trial is over."""
        trial = self.state.trials[number]
        if trial.state == "running" and (run := self._planned.pop(number, None) or self._plan(trial)):
            prepare(run)
            return run
        return None

    def record(self, number: int, score: float, is_promising: bool) -> None:
        """The trial's score at its next rung. The baseline always goes on, since the others are measured against it."""
        goes_on = is_promising or number == 0 or not self.sweep.stopping.enabled
        trial, rungs = self.state.trials[number], self.state.rungs
        scores = (*trial.scores, score)
        state = "finished" if len(scores) == len(rungs) else "running" if goes_on else "stopped"
        self._put(trial, scores=scores, state=state)
        if state != "running":
            values = ", ".join(f"{path} {label(value)}" for path, value in trial.params.items()) or "the baseline"
            step = rungs[len(scores) - 1]
            _log.info("Trial %d %s at step %d with AP %s: %s", number, state, step, show(score), values)
            self._discard_checkpoint(trial)

    def fail(self, number: int, cause: str) -> None:
        self._put(self.state.trials[number], state="failed", failure=cause)
        _log.warning("Trial %d failed: %s", number, cause)
        self._discard_checkpoint(self.state.trials[number])

    def _is_in_use(self, run: str | None) -> bool:
        """Two trials with the same values share a run."""
        return any(trial.run == run and trial.state == "running" for trial in self.state.trials)

    def conclude(self, importance: dict[str, float]) -> SweepResult:
        if (best := self.state.best) is None or best.run is None:
            cause = next(trial.failure for trial in self.state.trials if trial.failure)
            raise RoadsightError(f"no trial finished; the first that failed: {cause}")
        baseline = override(self.sweep.baseline, {"steps": self.state.rungs[-1]})
        self._write_yaml(BEST_FILE, applied(baseline, best.params))
        if best.params:
            self._write_yaml(CONFIRMATION_FILE, self._confirmation(baseline, best))
        else:
            delete_own(self.out, CONFIRMATION_FILE)
        model = publish(RunResult.load(run_store(self.out, best.run)), self.out)
        files = {"config": self.out.locate(BEST_FILE), "report": self.out.locate(REPORT_FILE)}
        self._update(importance=importance, model=model, **files)
        return self.state

    def _plan(self, trial: Trial) -> Run | None:
        """Settings that cannot be combined fail the trial."""
        try:
            length = {"steps": self.state.rungs[-1], "epochs": None, "minutes": None}
            config = self.sweep.config(trial.params).model_copy(update=length)
            run = plan_run(config, self._dataset, self.out, self._distributed, self._blocks)
        except StorageError:
            raise
        except USER_ERRORS as error:
            self.fail(trial.number, str(error))
            return None
        self._put(trial, run=run.name)
        return run

    def _confirmation(self, baseline: dict[str, Any], best: Trial) -> dict[str, Any]:
        """A study on seeds that the search has not seen: the best of many tries owes some of its lead to luck."""
        shared = {key: value for key, value in baseline.items() if key != "seed"}
        changed = {key: value for key, value in applied(shared, best.params).items() if shared.get(key) != value}
        first = self.sweep.config({}).seed + 1
        return {
            "name": f"{self.sweep.name}-confirmed",
            "data": self.state.data.source,
            "format": self.state.data.format,
            "baseline": shared,
            "changes": [{"name": f"trial {best.number}", "set": changed}],
            "seeds": list(range(first, first + _CONFIRMING_SEEDS)),
        }

    def _write_yaml(self, key: str, content: dict[str, Any]) -> None:
        text = yaml.safe_dump(to_jsonable_python(content), sort_keys=False, allow_unicode=True)
        write_own(self.out, key, text.encode())

    def _discard_checkpoint(self, trial: Trial) -> None:
        if trial.run and not self._is_in_use(trial.run):
            discard_checkpoint(run_store(self.out, trial.run))

    def _put(self, trial: Trial, **changes: Any) -> None:
        trials = self.state.trials
        self._update(trials=(*trials[: trial.number], trial.model_copy(update=changes), *trials[trial.number + 1 :]))

    def _update(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update={**changes, "time": time.time()})
        self.state.save(self.out)
