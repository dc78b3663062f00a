"""Results in a notebook, on those that earlier releases stored."""

import csv

import pytest

from data_connectors.storage import open_store
from roadsight.studies.results import StudyResult
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.run import RunResult

MARKUP = "<img src=x onerror=alert(1)>"


def finished(stored, kind):
    folder = min(path.parent for path in stored.glob(f"*/finished/**/{kind.FILE}"))
    return kind.load(open_store(folder)), folder


@pytest.mark.parametrize("kind", [StudyResult, SweepResult])
def test_a_data_frame_has_the_rows_and_columns_of_the_table_file(stored, kind):
    result, folder = finished(stored, kind)
    header, *rows = csv.reader((folder / "table.csv").read_text("utf-8-sig").splitlines())
    frame = result.to_pandas()
    assert set(header) <= set(frame.columns)
    assert frame[header[0]].astype(str).tolist() == [row[0] for row in rows]
    assert all(frame[name].dtype == float for name in header if name.startswith("AP"))


def test_a_runs_data_frame_has_one_row_for_each_step(stored):
    run, _ = finished(stored, RunResult)
    curves = run.to_pandas().set_index("step")
    assert curves.index.is_unique
    assert curves.loc[run.steps].filter(regex="/AP$").item() == run.scores.AP
    assert curves.loss.tolist() == pytest.approx(curves.filter(like="loss/").sum(axis=1).tolist())
    assert run.scores.to_pandas()["class"].tolist() == list(run.scores.classes)


def test_users_text_stays_text(stored):
    run, study, sweep = (finished(stored, kind)[0] for kind in (RunResult, StudyResult, SweepResult))
    scores = run.scores.model_copy(update={"classes": {MARKUP: next(iter(run.scores.classes.values()))}})
    failed = sweep.trials[-1].model_copy(update={"failure": MARKUP})
    for result in (
        run.model_copy(update={"scores": scores}),
        study.model_copy(update={"name": MARKUP}),
        sweep.model_copy(update={"trials": (*sweep.trials, failed)}),
    ):
        page = result._repr_html_()
        assert "<table>" in page
        assert "<img" not in page
        assert "&lt;img src=x" in page
        assert MARKUP in str(result)


def test_a_sweep_shows_itself_before_any_trial_has_finished(stored):
    sweep = finished(stored, SweepResult)[0].model_copy(update={"trials": ()})
    assert str(sweep).endswith("No trial has finished.")
    assert sweep.to_pandas().empty
