"""Train every row of a study on every seed, and keep the winner."""

import logging

from data_connectors.dataset import Dataset
from data_connectors.storage import Store
from roadsight.evaluation.scores import show
from roadsight.studies.results import RowResult, StudyResult
from roadsight.studies.study import Study
from roadsight.training.launch import Launcher, OnProgress, complete
from roadsight.training.planning import plan_run
from roadsight.training.run import RunResult, publish

REPORT_FILE = "report.html"

_log = logging.getLogger(__name__)


def run_study(
    study: Study, dataset: Dataset, out: Store, launcher: Launcher, on_progress: OnProgress | None = None
) -> StudyResult:
    rows = study.rows()
    # Planned up front, so that a fault in the last row is found before the first one is trained.
    plans = [plan_run(row.config, dataset, out, launcher.team).plan for row in rows]
    results: dict[str, list[RunResult]] = {row.name: [] for row in rows}
    length: dict[str, int | None] = {}
    for number, (seed, row) in enumerate(((seed, row) for seed in study.seeds for row in rows), 1):
        _log.info("[%d/%d] %s, seed %d", number, len(study.seeds) * len(rows), row.name, seed)
        config = row.config.model_copy(update={"seed": seed, **length})
        result = complete(plan_run(config, dataset, out, launcher.team), launcher, on_progress)
        results[row.name].append(result)
        _log.info("AP %s%s", show(result.scores.AP), " (synthetic)" * dataset.synthetic)
        if config.steps is None and not length:  # the baseline's length, in whatever unit, sets everyone's steps
            length = {"steps": result.steps, "minutes": None, "epochs": None}

    finished = [RowResult(name=row.name, model=row.config.model, runs=tuple(results[row.name])) for row in rows]
    winner = max(finished, key=lambda row: row.mean() or 0)
    best_run = max(winner.runs, key=lambda run: run.scores.AP or 0)
    study_result = StudyResult(
        name=study.name,
        data=plans[0].data,
        seeds=study.seeds,
        rows=tuple(finished),
        winner=winner.name,
        model=publish(best_run, out),
        report=out.locate(REPORT_FILE),
    )
    study_result.save(out)
    return study_result
