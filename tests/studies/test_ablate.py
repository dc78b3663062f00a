"""One real study, with markup for names, a failing row, a test split and a file of predictions."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import yaml

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.evaluation import dataset_scoring
from roadsight.studies.results import StudyResult
from roadsight.training.train_step import TrainStep
from tests.support import TINY, study_file

pytestmark = pytest.mark.slow

SCRIPT, FORMULA = "<script>alert(1)</script>|x", "=1+1"
BASELINE = {"steps": 20, "window": 64, "batch": 4, "labels": {"merge": {"car": "<script>", "truck": FORMULA}}}
FAILING = {"name": "diverges", "set": {"optimizer": {"name": "sgd", "learning_rate": 1e30}}}


@pytest.fixture(scope="module")
def folder(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    data = shutil.copytree(scenes, folder / "data")
    for kind in ("images", "labels"):
        shutil.copytree(data / kind / "val", data / kind / "test")
    (data / "data.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((data / "data.yaml").read_text()) | {"test": "images/test"})
    )
    dataset = open_dataset(data)
    with (folder / "perfect.jsonl").open("w") as lines:
        for record in dataset.split("val"):
            objects = zip(record.labels, record.boxes.tolist(), strict=True)
            found = [{"label": dataset.classes[label], "score": 0.5, "box": box} for label, box in objects]
            print(json.dumps({"image": record.key, "detections": found}), file=lines)
    changes = [FAILING, {"name": SCRIPT, "add": "eiou"}]
    given = {"predictions": {FORMULA: str(folder / "perfect.jsonl")}, "promote": "cars"}
    study_file(folder, data=str(data), baseline=BASELINE, changes=changes, seeds=[0, 1], **given)
    return folder


def ablate(folder, **options):
    return roadsight.ablate(folder / "study.yaml", out=folder, registry=folder / "registry", use_ray=False, **options)


@pytest.fixture(scope="module")
def study(folder):
    return ablate(folder)


def test_a_failing_row_does_not_sink_the_rest(study):
    assert study.row("diverges").failure.startswith("seed 0: training diverged to NaN")
    assert study.row(SCRIPT).estimate.verdict == "cannot tell"
    assert study.winner in ("baseline", SCRIPT)


def test_a_file_of_predictions_is_a_row_that_cannot_win(study):
    row = study.row(FORMULA)
    assert (row.mean(), row.estimate.verdict) == (pytest.approx(1), "better")
    assert "no score under 0.50" in row.remark
    assert study.winner_against[FORMULA].verdict == "worse"


def test_the_winners_best_seed_is_kept_tested_and_promoted(study, folder):
    assert (
        max(study.row(study.winner).figures("AP"))
        == roadsight.evaluate(study.model, folder / "data", backend="torch").AP
    )
    assert study.test == roadsight.evaluate(study.model, folder / "data", split="test", backend="torch")
    (registered,) = roadsight.list_registry("cars", registry=folder / "registry")
    assert registered.aliases == {"live" if study.promotion.is_live else "candidate": 1}
    assert StudyResult.load(open_store(folder)).promotion == study.promotion


def test_names_stay_text_in_the_tables(study, folder):
    assert r"\<script\>alert(1)\</script\>\|x" in (folder / "table.md").read_text()
    assert r"\textless{}script\textgreater{}alert(1)" in (folder / "table.tex").read_text()
    lines = list(csv.reader((folder / "table.csv").read_text("utf-8-sig").splitlines()))
    assert [line[0] for line in lines[1:]] == ["baseline", "diverges", SCRIPT, f"'{FORMULA}"]
    assert not any(cell.startswith("=") for line in lines for cell in line)
    assert json.loads((folder / "table.json").read_text())[3][f"AP of {FORMULA}"] == pytest.approx(1)


def test_the_report_draws_itself_in_a_browser_and_names_stay_text(study, browser):
    page, faults = browser.new_page(), []
    for event in ("dialog", "pageerror"):
        page.on(event, lambda fault: faults.append(fault))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    page.goto(Path(study.report).as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.chart')].every(chart => chart.children.length)")
    assert {SCRIPT, FORMULA, "<script>"} <= set(page.locator(".chart text").all_text_contents())
    assert {SCRIPT, FORMULA, "<script>"} <= set(page.locator("td").all_text_contents())
    assert page.locator("figure img").first.evaluate("image => image.naturalWidth") > 0
    assert not faults


def test_another_seed_trains_only_what_is_new_and_nothing_is_scored_again(study, folder, tmp_path, monkeypatch):
    copy = shutil.copytree(folder / "runs", tmp_path / "runs").parent
    content = yaml.safe_load((folder / "study.yaml").read_text())
    study_file(copy, **content | {"changes": [], "promote": None})
    seeds, splits, real_step, real_detect = set(), [], TrainStep.step, dataset_scoring.detect_on
    monkeypatch.setattr(
        TrainStep, "step", lambda self, *rest: seeds.add(self.plan.config.seed) or real_step(self, *rest)
    )
    monkeypatch.setattr(dataset_scoring, "detect_on", lambda *given: splits.append(given[2]) or real_detect(*given))
    first = ablate(copy, seeds=[0, 1, 2])
    assert seeds == {2}
    splits.clear()
    assert ablate(copy, seeds=[0, 1, 2]).test == first.test
    assert not splits


@pytest.mark.parametrize(("equal", "calibrations"), [("steps", 1), ("time", 2)])
def test_minutes_give_rows_equal_steps_unless_the_design_is_equal_time(cli, scenes, tmp_path, equal, calibrations):
    file = study_file(tmp_path, equal=equal, baseline=TINY)
    result = json.loads(
        cli("ablate", file, "--data", scenes, "--out", tmp_path, "--minutes", 0.02, "--no-ray", "--json")
    )
    timed = {json.loads(path.read_text())["steps"] for path in tmp_path.rglob("calibration.json")}
    assert len(list(tmp_path.rglob("calibration.json"))) == calibrations
    assert {row["runs"][0]["steps"] for row in result["rows"]} == timed
