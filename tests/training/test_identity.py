import json
import shutil

import pytest

import roadsight
from roadsight.api.training import plan
from roadsight.training import provenance
from roadsight.training.identity import run_key
from tests.support import TINY, write_files


@pytest.fixture
def grey(tmp_path):
    files = {"data.yaml": "names: [car]"}
    for number, split in enumerate(["train", "train", "val"]):
        files[f"images/{split}/{number}.bmp"] = (64, 64)
        files[f"labels/{split}/{number}.txt"] = f"0 .{number + 3} .5 .25 .25"
    return write_files(tmp_path / "data", files)


def test_a_known_plan_keeps_its_key(grey):
    """If a new setting fails this, put its neutral value in `identity._NEUTRAL`. Users' runs would be orphaned."""
    planned = plan(grey, **TINY).plan
    assert (
        run_key(planned.model_copy(update={"data": planned.data.model_copy(update={"fingerprint": ""})}))
        == "54ac49e2cb66149d"
    )


def test_neither_the_code_nor_a_spelt_out_default_changes_the_name(grey, monkeypatch):
    before = plan(grey, **TINY)
    monkeypatch.setattr(provenance, "source_hash", lambda: "after a new comment")
    after = plan(grey, **TINY, optimizer={"learning_rate": 6e-3}, mlflow={"uri": "http://127.0.0.1:9"})
    assert before.plan.code != after.plan.code
    assert before.name == after.name


def test_a_copy_of_the_data_keeps_the_name_and_one_changed_pixel_does_not(grey, tmp_path):
    copy = shutil.copytree(grey, tmp_path / "copy", copy_function=shutil.copyfile)
    assert plan(copy, **TINY).name == plan(grey, **TINY).name
    image = copy / "images/train/0.bmp"
    image.write_bytes(image.read_bytes()[:-1] + b"\0")
    assert plan(copy, **TINY).name != plan(grey, **TINY).name


def test_rerun_gives_the_same_weights_and_says_what_has_changed(cli, scenes, tmp_path, monkeypatch):
    data, out = shutil.copytree(scenes, tmp_path / "data"), tmp_path / "out"
    original = roadsight.train(data, out, window=64, batch=4, minutes=0.01)
    same = roadsight.rerun(out / "model")
    assert (same.same_weights, same.result.steps) == (True, original.steps)
    assert not same.differences
    assert same.result.model == str(out / "reruns/1/model")

    for labels in (data / "labels/train").iterdir():
        labels.write_text(labels.read_text().partition("\n")[2])
    monkeypatch.setattr(provenance, "library_versions", lambda: {"torch": "9"})
    changed = json.loads(cli("rerun", out / "runs" / original.run, "--json"))
    assert changed["same_weights"] is False
    assert {"data", "versions.torch"} <= {difference["what"] for difference in changed["differences"]}
    assert changed["result"]["model"] == str(out / "reruns/2/model")

    with pytest.raises(roadsight.RoadsightError, match="holds the original run"):
        roadsight.rerun(out, out)
    with pytest.raises(roadsight.RoadsightError, match="no run at"):
        roadsight.rerun(data)


def test_rerun_reads_the_file_that_was_given_as_data(grey, tmp_path):
    write_files(grey, {"lorries.yaml": "names: [lorry]"})
    roadsight.train(grey / "lorries.yaml", tmp_path / "out", **TINY)
    again = roadsight.rerun(tmp_path / "out")
    assert (again.same_weights, list(again.result.scores.classes)) == (True, ["lorry"])
