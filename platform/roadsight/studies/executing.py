"""Execute a study: train its runs, and gather each row's scores and costs."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.evaluation.diagnosis import Diagnosis, diagnose
from roadsight.studies import measuring
from roadsight.studies.designs import BASELINE
from roadsight.studies.planning import PlannedStudy
from roadsight.studies.results import RowResult
from roadsight.studies.study import Row
from roadsight.training.following import OnProgress
from roadsight.training.launch import Launcher, complete
from roadsight.training.run import Failure, Run, RunResult

_HIGHEST_FAIR_CUT = 0.02


class Measurements(NamedTuple):
    rows: list[RowResult]  # not yet judged
    timed_on: str


def execute_study(planned: PlannedStudy, launcher: Launcher, on_progress: OnProgress | None) -> Measurements:
    """Train seed by seed, so that every row has a first score early. Raises if every row fails."""
    queue = [run for one_seed in zip(*planned.runs.values(), strict=True) for run in one_seed]
    outcomes = dict(zip(queue, complete(queue, launcher, on_progress), strict=True))
    rows = [_trained_row(row, planned, outcomes) for row in planned.rows]
    if all(row.failure for row in rows):
        raise RoadsightError(f"every row failed. The baseline: {rows[0].failure}")
    rows, timed_on = _with_costs(rows, planned.runs, launcher, planned.record.study.max_latency_ms)
    unreadable = next(row.scores[0].unreadable for row in rows if row.scores)
    rows += [_given_row(name, findings.without(unreadable)) for name, findings in planned.predictions.items()]
    return Measurements(rows, timed_on)


def _trained_row(row: Row, planned: PlannedStudy, outcomes: Mapping[Run, RunResult | Failure]) -> RowResult:
    marks = dict.fromkeys(mark for change in row.changes for mark in change.marks)
    result = RowResult(
        name=row.name, model=row.config.model_name, marks=tuple(marks), claim=row.claim, reference=row.reference
    )
    if failure := planned.failures.get(row.name):
        return result.model_copy(update={"failure": failure.cause})
    runs, finished = planned.runs[row.name], []
    for run in runs:
        if isinstance(outcome := outcomes[run], Failure):  # a mean of the seeds that got through would flatter the row
            return result.model_copy(update={"failure": f"seed {run.plan.config.seed}: {outcome.cause}"})
        finished.append(outcome)
    scores, diagnoses = tuple(item.scores for item in finished), tuple(Diagnosis.load(run.store) for run in runs)
    return result.model_copy(update={"runs": tuple(finished), "scores": scores, "diagnoses": diagnoses})


def _with_costs(
    rows: Sequence[RowResult], runs: Mapping[str, Sequence[Run]], launcher: Launcher, limit: float | None
) -> tuple[list[RowResult], str]:
    """A limit is held against the back end that would serve. Without one, the plain one spares a conversion."""
    trained = [row for row in rows if row.runs]
    firsts = [runs[row.name][0] for row in trained]
    frame = measuring.typical_frame(firsts[0], trained[0].runs[0].unreadable)
    timing = launcher.measure(lambda: measuring.latencies(firsts, frame, "auto" if limit else "torch"))
    costs = {
        row.name: {"frame_gflops": measuring.frame_gflops(run, row.runs[0], frame), "latency_ms": milliseconds}
        for row, run, milliseconds in zip(trained, firsts, timing.milliseconds, strict=True)
    }
    return [row.model_copy(update=costs.get(row.name)) for row in rows], timing.timed_on


def _given_row(name: str, findings: Findings) -> RowResult:
    scores, diagnosis = diagnose(findings)
    remark = None
    if (cut := min((found.scores.min() for found in findings.detections if found), default=0)) > _HIGHEST_FAIR_CUT:
        remark = f"its file has no score under {cut:.2f}; if it was cut there, its AP is understated"
    return RowResult(name=name, model=None, reference=BASELINE, scores=[scores], diagnoses=[diagnosis], remark=remark)
