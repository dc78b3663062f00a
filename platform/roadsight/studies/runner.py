"""Train every row of a study on every seed, judge the rows, and keep the winner."""

import time
from collections.abc import Mapping, Sequence

from data_connectors.dataset import Dataset
from data_connectors.storage import Store
from model_defs.user_blocks import BlockFile
from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.evaluation.diagnosis import Diagnosis, diagnose
from roadsight.evaluation.outside_predictions import read_predictions
from roadsight.studies import measuring
from roadsight.studies.designs import BASELINE
from roadsight.studies.experiment import REPORT_FILE
from roadsight.studies.judging import judge
from roadsight.studies.results import RowResult, StudyPlan, StudyResult
from roadsight.studies.study import Row, Study
from roadsight.training.following import OnProgress
from roadsight.training.launch import Launcher, calibrate, complete
from roadsight.training.planning import plan_run, reseeded
from roadsight.training.publishing import publish
from roadsight.training.run import Failure, Run, RunResult

_HIGHEST_FAIR_CUT = 0.02


def run_study(
    study: Study, dataset: Dataset, out: Store, launcher: Launcher, blocks: BlockFile, on_progress: OnProgress | None
) -> StudyResult:
    rows = study.rows(dataset, blocks)
    # Everything is read and planned first, so that a fault in the last row is found before anything is trained.
    drafts = [plan_run(row.config, dataset, out, launcher.distributed, blocks) for row in rows]
    origin, merged = drafts[0].plan.data, rows[0].config.labels.merge
    given = {name: read_predictions(file, drafts[0].dataset, merged) for name, file in study.predictions.items()}

    launcher.expect(drafts * len(study.seeds))
    lengths = calibrate(drafts, launcher) if study.equal == "time" else calibrate(drafts[:1], launcher) * len(rows)
    runs: dict[str, list[Run]] = {}
    for row, draft, steps in zip(rows, drafts, lengths, strict=True):
        if isinstance(steps, int):
            config = row.config.model_copy(update={"steps": steps, "epochs": None, "minutes": None})
            run = draft if config == row.config else plan_run(config, dataset, out, launcher.distributed, blocks)
            runs[row.name] = [reseeded(run, seed + row.config.seed) for seed in study.seeds]
    names = {name: [run.name for run in seeds] for name, seeds in runs.items()}
    (plan := StudyPlan(study=study, data=origin, runs=names, started=time.time())).save(out)

    queue = [run for one_seed in zip(*runs.values(), strict=True) for run in one_seed]
    outcomes = dict(zip(queue, complete(queue, launcher, on_progress), strict=True))
    results = [
        _row_result(row, {run: outcomes[run] for run in runs[row.name]} if isinstance(steps, int) else steps)
        for row, steps in zip(rows, lengths, strict=True)
    ]
    if all(row.failure for row in results):
        raise RoadsightError(f"every row failed. The baseline: {results[0].failure}")
    results, timed_on = _with_costs(results, runs, launcher, study.max_latency_ms)
    unreadable = next(row.scores[0].unreadable for row in results if row.scores)
    results += [_given_row(name, findings.without(unreadable)) for name, findings in given.items()]

    changes = study.changes if study.design == "factorial" else ()
    factors = {change.name: [row.name for row in rows if change in row.changes] for change in changes}
    judgement = judge(results, factors, study.max_latency_ms, study.margin)
    model = test = None
    if winner := judgement.winner:
        model, best = publish(winner.runs[winner.best_seed], out), runs[winner.name][winner.best_seed]
        if "test" in best.dataset.split_names and any(best.dataset.box_counts("test").values()):
            test = launcher.measure(lambda: measuring.scores_on_test(best))
    result = StudyResult(
        **study.model_dump(include={"name", "paper", "design", "equal", "seeds", "max_latency_ms", "margin"}),
        recipe=rows[0].config.recipe,
        data=origin,
        started=plan.started,
        rows=judgement.rows,
        effects=judgement.effects,
        timed_on=timed_on,
        winner=winner.name if winner else None,
        winner_against=judgement.winner_against,
        test=test,
        model=model,
        report=out.locate(REPORT_FILE),
    )
    result.save(out)
    return result


def _row_result(row: Row, outcomes: Mapping[Run, RunResult | Failure] | Failure) -> RowResult:
    marks = dict.fromkeys(mark for change in row.changes for mark in change.marks)
    result = RowResult(
        name=row.name, model=row.config.model_name, marks=tuple(marks), claim=row.claim, reference=row.reference
    )
    if isinstance(outcomes, Failure):
        return result.model_copy(update={"failure": outcomes.cause})
    finished = []
    for run, outcome in outcomes.items():
        if isinstance(outcome, Failure):  # a mean of the seeds that got through would flatter the row
            return result.model_copy(update={"failure": f"seed {run.plan.config.seed}: {outcome.cause}"})
        finished.append(outcome)
    scores, diagnoses = tuple(item.scores for item in finished), tuple(Diagnosis.load(run.store) for run in outcomes)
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
