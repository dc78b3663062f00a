"""Run a study: plan it, execute it, judge its rows, and keep the winner."""

from data_connectors.dataset import Dataset
from data_connectors.storage import Store
from model_defs.user_blocks import BlockFile
from roadsight.evaluation.scores import Scores
from roadsight.studies import measuring
from roadsight.studies.executing import execute_study
from roadsight.studies.experiment import REPORT_FILE
from roadsight.studies.judging import judge
from roadsight.studies.planning import PlannedStudy, plan_study
from roadsight.studies.results import StudyResult
from roadsight.studies.study import Study
from roadsight.training.following import OnProgress
from roadsight.training.launch import Launcher
from roadsight.training.publishing import publish
from roadsight.training.run import Run


def run_study(
    study: Study, dataset: Dataset, out: Store, launcher: Launcher, blocks: BlockFile, on_progress: OnProgress | None
) -> StudyResult:
    """Train every row on every seed, and write the result and the winner's model to `out`."""
    planned = plan_study(study, dataset, out, launcher, blocks)
    measured = execute_study(planned, launcher, on_progress)
    judgement = judge(measured.rows, _factors(planned), study.max_latency_ms, study.margin)

    model = test = None
    if winner := judgement.winner:
        model = publish(winner.runs[winner.best_seed], out)
        test = _test_scores(planned.runs[winner.name][winner.best_seed], launcher)
    result = StudyResult(
        **study.model_dump(include={"name", "paper", "design", "equal", "seeds", "max_latency_ms", "margin"}),
        recipe=planned.rows[0].config.recipe,
        data=planned.record.data,
        started=planned.record.started,
        rows=judgement.rows,
        effects=judgement.effects,
        timed_on=measured.timed_on,
        winner=winner.name if winner else None,
        winner_against=judgement.winner_against,
        test=test,
        model=model,
        report=out.locate(REPORT_FILE),
    )
    result.save(out)
    return result


def _factors(planned: PlannedStudy) -> dict[str, list[str]]:
    """For each change of a factorial design, the rows that have it."""
    study = planned.record.study
    changes = study.changes if study.design == "factorial" else ()
    return {change.name: [row.name for row in planned.rows if change in row.changes] for change in changes}


def _test_scores(run: Run, launcher: Launcher) -> Scores | None:
    if "test" in run.dataset.split_names and any(run.dataset.box_counts("test").values()):
        return launcher.measure(lambda: measuring.scores_on_test(run))
    return None
