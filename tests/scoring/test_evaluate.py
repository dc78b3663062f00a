import json
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from data_connectors.writers import write_dataset
from roadsight.evaluation.dataset_scoring import Findings, evaluate
from roadsight.evaluation.diagnosis import diagnose
from roadsight.inference.detections import Detections
from tests.support import TINY, voc_xml, write_files


def test_detections_on_ignored_objects_count_neither_way(tmp_path):
    objects = [
        ("car", 0, 0, 10, 10),
        ("car", 20, 0, 30, 10, "difficult"),
        ("van", 40, 0, 50, 10),
        ("DontCare", 0, 20, 60, 60),
    ]
    dataset = open_dataset(write_files(tmp_path, {"val/a.png": (64, 64), "val/a.xml": voc_xml(*objects)}))

    def average_precision(*decoys):
        rows = np.array([*([*box, 0.9, 0] for box in decoys), [0, 0, 10, 10, 0.5, 0]])
        found = Detections.from_rows(rows, ["car"])
        return evaluate(SimpleNamespace(classes=("car",), detect=lambda *_: [found]), dataset).AP

    assert average_precision([20, 0, 30, 10], [40, 0, 50, 10], [5, 25, 15, 35]) == pytest.approx(1)
    assert average_precision([54, 0, 64, 10]) == pytest.approx(0.5)


@pytest.mark.parametrize("copy", [None, "coco", "yolo"])
def test_a_difficult_object_excuses_only_a_detection_that_matches_it(tmp_path, copy):
    objects = voc_xml(("car", 0, 0, 10, 10), ("car", 20, 20, 60, 60, "difficult"))
    dataset = open_dataset(write_files(tmp_path / "voc", {"val/a.png": (64, 64), "val/a.xml": objects}))
    if copy:
        write_dataset(dataset, copy, open_store(tmp_path / copy))
        dataset = open_dataset(tmp_path / copy)

    def outcome(*decoys):
        found = np.array([*([*box, 0.9, 0] for box in decoys), [0, 0, 10, 10, 0.5, 0]])
        scores, diagnosis = diagnose(
            Findings(dataset.split("val"), [Detections.from_rows(found, ["car"])], ["car"], False)
        )
        assert (scores.classes["car"].boxes, diagnosis.scenes[0].missed) == (1, 0)
        return scores.AP, diagnosis.scenes[0].false

    assert outcome() == outcome([20, 20, 60, 60]) == pytest.approx((1, 0))
    assert outcome([25, 25, 35, 35]) == pytest.approx((0.5, 1))


def test_evaluate_agrees_with_an_independent_scorer(shared_data, trained, scenes, cli, tmp_path):
    dataset = open_dataset(scenes)
    files = {"ImageSets/Main/val.txt": ""}
    for place, record in enumerate(dataset.split("val")):
        objects = [(dataset.classes[label], *box) for label, box in zip(record.labels, record.boxes, strict=True)]
        objects[0] = ("DontCare", *objects[0][1:])
        files |= {
            f"JPEGImages/{place}.jpg": dataset.store.read(record.key),
            f"Annotations/{place}.xml": voc_xml(*objects),
        }
        files["ImageSets/Main/val.txt"] += f"{place}\n"
    voc, found = write_files(tmp_path / "voc", files), tmp_path / "found.jsonl"
    cli("predict", trained.model, voc, "--out", found, "--min-score", 0.001)
    script = [sys.executable, shared_data.parent / "tools/score_voc.py", voc, "val", found, *dataset.classes]
    expected = json.loads(subprocess.run(script, capture_output=True, check=True).stdout)
    scores = json.loads(cli("evaluate", trained.model, "--data", voc, "--json"))
    assert expected["AP"] > 0.1
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_evaluate_repeats_the_runs_own_scores(trained, scenes):
    assert roadsight.evaluate(trained.model, scenes, backend="torch") == trained.scores


def test_data_without_the_models_classes_is_refused(trained, tmp_path):
    write_files(tmp_path, {"val/a.png": (64, 64), "val/a.xml": voc_xml(("cat", 0, 0, 9, 9))})
    with pytest.raises(roadsight.RoadsightError, match=r"1 of 1 boxes .* it has cat"):
        roadsight.evaluate(trained.model, tmp_path)


def test_data_without_a_split_is_scored_whole_unless_the_model_trained_on_it(tmp_path):
    def frames(folder, names):
        for name in names:
            write_files(tmp_path / folder, {f"{name}.png": (64, 64), f"{name}.xml": voc_xml(("car", 5, 5, 25, 20))})
        return tmp_path / folder

    run = roadsight.train(frames("seen", range(10, 20)), tmp_path / "out", **TINY)
    evaluate = partial(roadsight.evaluate, backend="torch")
    assert evaluate(run.model, frames("seen", range(10))).images == run.scores.images == 2
    assert evaluate(run.model, frames("unseen", "abcdefg")).images == 7
    assert evaluate(run.model, tmp_path / "seen", split="all").images == 20
