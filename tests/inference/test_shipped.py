import json
import shutil

import roadsight
from roadsight.inference.shipped import VEHICLES_FOLDER


def test_the_name_finds_vehicles_in_footage_that_the_model_has_not_seen(shared_data, cli, tmp_path):
    assert roadsight.evaluate("vehicles", shared_data / "kitti", classes=["car"], split="all").AP50 > 0.3
    cli("predict", "vehicles", shared_data / "video/junction.mp4", "--every", 100, "--out", tmp_path / "found.jsonl")
    for line in (tmp_path / "found.jsonl").read_text().splitlines():
        assert sum(item["label"] == "car" for item in json.loads(line)["detections"]) >= 5


def test_it_is_small_and_brings_no_settings_of_its_own_data():
    assert sum(file.stat().st_size for file in VEHICLES_FOLDER.iterdir()) < 10_000_000
    assert json.loads((VEHICLES_FOLDER / "model.json").read_text())["lineage"] is None
    assert {"car", "bus", "truck", "motorcycle"} <= set(roadsight.load("vehicles", backend="torch").classes)


def test_a_model_of_the_users_own_by_that_name_wins_and_a_dataset_does_not(trained, scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(scenes, "vehicles")
    assert "motorcycle" in roadsight.load("vehicles", backend="torch").classes
    shutil.copytree(trained.model, "vehicles", dirs_exist_ok=True)
    assert roadsight.load("vehicles", backend="torch").classes == ("car", "truck")
