import json
from pathlib import Path

import pytest
import yaml

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from model_defs.catalog import resolve
from roadsight.studies.study import built_in_studies, load_study
from roadsight.training.planning import plan_run
from roadsight.training.run import Team
from tests.support import TINY, write_files

KITTI_CLASSES = ["Car", "Cyclist", "Pedestrian", "Person_sitting", "Van", "DontCare"]
MARKUP = "<script>alert(1)</script>|x"


def study_file(folder, **content):
    (folder / "study.yaml").write_text(yaml.safe_dump({"baseline": TINY, "changes": ["p2"], "seeds": [0], **content}))
    return folder / "study.yaml"


def test_a_study_finds_a_planted_harm_and_keeps_the_winner(scenes, tmp_path):
    harm = {"name": MARKUP, "set": {"optimizer": {"learning_rate": 1e-7}}}
    study = study_file(tmp_path, baseline={"steps": 80, "window": 96, "batch": 8}, changes=[harm], seeds=[0, 1])
    result = roadsight.ablate(study, data=scenes, out=tmp_path / "out", use_ray=False)

    baseline, harmed = result.rows
    assert result.winner == "baseline"
    assert baseline.mean() > harmed.mean()
    assert baseline.runs[0].scores != baseline.runs[1].scores
    assert max(baseline.figures("AP")) == roadsight.evaluate(result.model, scenes).AP

    page, table = Path(result.report).read_text(), (tmp_path / "out/table.md").read_text()
    assert "&lt;script&gt;" in page
    assert r"\<script\>alert(1)\</script\>\|x" in table
    for text in (page, table):
        assert "<script>" not in text
        assert "synthetic" in text
        assert f"{baseline.mean():.3f}" in text


def test_rows_get_equal_steps_when_the_length_is_in_minutes(cli, scenes, tmp_path):
    arguments = (
        "ablate",
        study_file(tmp_path),
        "--data",
        scenes,
        "--out",
        tmp_path,
        "--minutes",
        0.02,
        "--no-ray",
        "--json",
    )
    first = json.loads(cli(*arguments))
    assert len({run["steps"] for row in first["rows"] for run in row["runs"]}) == 1
    assert [row["model"] for row in first["rows"]] == ["yolov5n", "yolov5n+p2"]
    assert json.loads(cli(*arguments)) == first


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"changes": ["p9"]}, "unknown model change 'p9'"),
        ({"changes": ["p2", "p2"]}, "row name 'p2' is used twice"),
        ({"changes": [{"name": "nothing"}]}, "same as the baseline"),
        ({"changes": [{"name": "longer", "set": {"steps": 9}}]}, "all rows share their steps"),
        ({"changes": [{"name": "typo", "set": {"bacth": 9}}]}, "row 'typo': unknown key 'bacth'"),
        ({"sedes": [1]}, "the nearest is 'seeds'"),
    ],
)
def test_bad_studies_are_refused_before_any_work(tmp_path, content, cause):
    with pytest.raises(roadsight.USER_ERRORS, match=cause):
        roadsight.ablate(study_file(tmp_path, **content), data="synthetic", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_example_study_is_valid():
    assert len(load_study(Path(__file__).parents[2] / "jobs/example_study.yaml", {}, {}).rows()) == 5


@pytest.mark.parametrize("name", built_in_studies())
def test_every_built_in_study_can_be_planned_on_any_data(name, scenes, tmp_path):
    dataset, study = open_dataset(scenes), load_study(name, {}, {"scale": "n", "image_size": 160, "steps": 5})
    runs = [plan_run(row.config, dataset, open_store(tmp_path), Team()) for row in study.rows(dataset)]
    assert len({run.name for run in runs}) == len(runs) > 1
    assert {run.plan.framing.scaling.long_side for run in runs} == {160}


@pytest.mark.parametrize(
    ("name", "rows", "full_model"),
    [
        ("song", 6, "song-yolov5s"),
        ("zhou", 6, "zhou-yolov5s"),
        ("zhao", 3, "zhao-yolov4-tiny"),
        ("zhang", 7, "zhang-yolov5s"),
    ],
)
def test_a_papers_study_ends_in_its_full_model(name, rows, full_model):
    specs = [resolve(row.config.model) for row in load_study(name, {}, {}).rows()]
    assert (len(specs), specs[-1]) == (rows, resolve(full_model))


@pytest.mark.parametrize("name", ["zhou", "zhang"])
def test_clustered_anchors_stay_a_change_under_another_recipe(name):
    assert {row.config.anchors for row in load_study(name, {}, {"recipe": "windows"}).rows()[:-1]} == {"coco"}


def test_songs_study_reads_kitti_as_the_paper_did(tmp_path):
    rows = [
        f"{name} 0 0 0 {10 * place} 5 {10 * place + 9} 30 0 0 0 0 0 0 0" for place, name in enumerate(KITTI_CLASSES)
    ]
    for frame in range(10):
        write_files(tmp_path, {f"data/image_2/{frame}.png": (64, 48), f"data/label_2/{frame}.txt": "\n".join(rows)})
    options = {"seeds": [0], "scale": "n", "image_size": 64, "batch": 2, "steps": 1, "use_ray": False}
    result = roadsight.ablate("song", data=tmp_path / "data", out=tmp_path / "out", **options)
    scores = roadsight.evaluate(result.model, tmp_path / "data")
    assert {name: item.boxes for name, item in scores.classes.items()} == {"Car": 2, "Cyclist": 2, "Pedestrian": 4}
    assert "no reproduction" in Path(result.report).read_text()
    assert "mAP50 95.2 in all" in Path(result.report).read_text()
