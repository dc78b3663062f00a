"""Plan a study: a run for each row and seed."""

import time
from typing import NamedTuple

from data_connectors.dataset import Dataset
from data_connectors.storage import Store
from model_defs.user_blocks import BlockFile
from roadsight.evaluation.dataset_scoring import Findings
from roadsight.evaluation.outside_predictions import read_predictions
from roadsight.studies.results import StudyPlan
from roadsight.studies.study import Row, Study
from roadsight.training.launch import Launcher, calibrate
from roadsight.training.planning import plan_run, reseeded
from roadsight.training.run import Failure, Run


class PlannedStudy(NamedTuple):
    record: StudyPlan
    rows: list[Row]
    runs: dict[str, list[Run]]  # by row, in the order of the seeds
    failures: dict[str, Failure]  # of the rows that have no runs, since their steps could not be timed
    predictions: dict[str, Findings]  # by the name of each file's row


def plan_study(study: Study, dataset: Dataset, out: Store, launcher: Launcher, blocks: BlockFile) -> PlannedStudy:
    """Plan every run and store the plan in `out`. `launcher` only times a length that is given in minutes."""
    rows = study.rows(dataset, blocks)
    # Everything is read and planned first, so that a fault in the last row is found before anything is trained.
    drafts = [plan_run(row.config, dataset, out, launcher.distributed, blocks) for row in rows]
    baseline, merged = drafts[0], rows[0].config.labels.merge
    predictions = {name: read_predictions(file, baseline.dataset, merged) for name, file in study.predictions.items()}

    launcher.expect(drafts * len(study.seeds))
    lengths = calibrate(drafts, launcher) if study.equal == "time" else calibrate([baseline], launcher) * len(rows)
    runs, failures = {}, {}
    for row, draft, steps in zip(rows, drafts, lengths, strict=True):
        if isinstance(steps, Failure):
            failures[row.name] = steps
            continue
        config = row.config.model_copy(update={"steps": steps, "epochs": None, "minutes": None})
        run = draft if config == row.config else plan_run(config, dataset, out, launcher.distributed, blocks)
        runs[row.name] = [reseeded(run, seed + row.config.seed) for seed in study.seeds]

    names = {name: [run.name for run in seeds] for name, seeds in runs.items()}
    record = StudyPlan(study=study, data=baseline.plan.data, runs=names, started=time.time())
    record.save(out)
    return PlannedStudy(record, rows, runs, failures, predictions)
