from pathlib import Path

import pytest

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from model_defs.catalog import resolve
from roadsight.studies.study import built_in_studies, load_study
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig
from tests.support import study_file, write_files

KITTI_CLASSES = ["Car", "Cyclist", "Pedestrian", "Person_sitting", "Van", "DontCare"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"changes": ["p9"]}, "unknown model change 'p9'"),
        ({"changes": ["p2", "p2"]}, "row name 'p2' is used twice"),
        ({"changes": [{"name": "nothing"}]}, "same as the baseline"),
        ({"changes": [{"name": "longer", "set": {"steps": 9}}]}, "all rows share their steps"),
        ({"changes": [{"name": "typo", "set": {"bacth": 9}}]}, "row 'typo': unknown key 'bacth'"),
        ({"changes": []}, "needs `changes`, or `predictions`"),
        ({"design": "factorial", "changes": list("abcdefg")}, "up to 6 changes"),
        ({"changes": [{"name": "control", "seed_offset": 1}], "seeds": [0, 1]}, "leads to seeds in use"),
        ({"equal": "time"}, "need a length in minutes"),
        ({"promote": "../up"}, "cannot name a model"),
        ({"sedes": [1]}, "the nearest is 'seeds'"),
    ],
)
def test_bad_studies_are_refused_before_any_work(tmp_path, content, cause):
    with pytest.raises(roadsight.USER_ERRORS, match=cause):
        roadsight.ablate(study_file(tmp_path, **content), data="synthetic", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("design", "rows"),
    [
        ("one-at-a-time", [("p2", "+p2", "baseline"), ("cam", "+cam", "baseline")]),
        ("cumulative", [("p2", "+p2", "baseline"), ("cam", "+p2+cam", "p2")]),
        (
            "leave-one-out",
            [
                ("all changes", "+p2+cam", "baseline"),
                ("without p2", "+cam", "all changes"),
                ("without cam", "+p2", "all changes"),
            ],
        ),
        ("factorial", [("p2", "+p2", "baseline"), ("cam", "+cam", "baseline"), ("p2 + cam", "+p2+cam", "baseline")]),
    ],
)
def test_each_design_has_its_rows_and_references(design, rows):
    _, *made = load_study("p2", {"design": design, "changes": ["p2", "cam"]}, {}).rows()
    assert [(row.name, row.config.model.removeprefix("roadsight-n"), row.reference) for row in made] == rows


def test_a_papers_claims_are_not_shown_beside_another_design():
    assert not any(row.claim for row in load_study("song", {"design": "one-at-a-time"}, {}).rows()[1:])


def test_the_example_study_is_valid():
    assert len(load_study(Path(__file__).parents[2] / "jobs/example_study.yaml", {}, {}).rows()) == 5


@pytest.mark.parametrize("name", built_in_studies())
def test_every_built_in_study_can_be_planned_on_any_data(name, scenes, tmp_path):
    dataset, study = open_dataset(scenes), load_study(name, {}, {"scale": "n", "image_size": 160, "minutes": 1})
    runs = [plan_run(row.config, dataset, open_store(tmp_path), DistributedConfig()) for row in study.rows(dataset)]
    assert len({run.name for run in runs}) == len(runs) > 1
    assert {run.plan.input_config.scaling.long_side for run in runs} == {160}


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
