import shutil
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import roadsight
from data_connectors.storage import open_store
from roadsight.training.run import Calibration
from roadsight.training.train_step import TrainStep
from tests.support import TINY


def weights(result):
    return open_store(result.model).read("weights.safetensors")


@pytest.fixture
def steps_taken(monkeypatch):
    """Records each training step, and interrupts the run once at any step put in `.interrupt`."""

    class Steps(list):
        interrupt = None

    steps, real_step = Steps(), TrainStep.step

    def step(self, batch, step, steps_in_all):
        if step == steps.interrupt:
            steps.interrupt = None
            raise KeyboardInterrupt
        steps.append(step)
        return real_step(self, batch, step, steps_in_all)

    monkeypatch.setattr(TrainStep, "step", step)
    return steps


def test_the_default_recipe_learns(trained):
    assert trained.scores.AP50 > 0.5
    assert trained.scores.synthetic


def test_tensorboard_reads_the_curves(trained):
    events = EventAccumulator(str(Path(trained.model).parent / "runs" / trained.run / "tensorboard")).Reload()
    losses = events.Scalars("loss/box")
    assert [event.step for event in losses] == list(range(10, 301, 10))
    assert losses[-1].value < losses[0].value
    assert events.Scalars("val_synthetic/AP")[-1].value == pytest.approx(trained.scores.AP)


@pytest.mark.parametrize(
    ("optimizer", "place"), [("muon", "local"), ("muon", "s3"), ("sgd", "local"), ("adam", "local"), ("adamw", "local")]
)
def test_a_resumed_run_equals_an_unbroken_one(scenes, tmp_path, steps_taken, request, optimizer, place):
    settings = TINY | {"steps": 14, "optimizer": {"name": optimizer}}
    out = request.getfixturevalue("s3_prefix") if place == "s3" else tmp_path / "broken"
    unbroken = roadsight.train(scenes, tmp_path / "unbroken", **settings)
    steps_taken.interrupt = 12
    with pytest.raises(KeyboardInterrupt):
        roadsight.train(scenes, out, **settings)
    steps_taken.clear()
    resumed = roadsight.train(scenes, out, **settings)
    assert steps_taken == [10, 11, 12, 13]
    assert weights(resumed) == weights(unbroken)
    assert resumed.history == unbroken.history


def test_the_same_command_reuses_a_run_and_a_changed_one_keeps_it(scenes, tmp_path, steps_taken):
    first = roadsight.train(scenes, tmp_path, **TINY)
    first_weights = weights(first)
    assert roadsight.train(scenes, tmp_path, **TINY) == first
    assert len(steps_taken) == TINY["steps"]

    second = roadsight.train(scenes, tmp_path, **TINY, seed=1)
    assert weights(second) != first_weights
    assert (tmp_path / "runs" / first.run / "model/weights.safetensors").read_bytes() == first_weights


def test_a_model_from_elsewhere_is_not_overwritten(scenes, trained, tmp_path):
    shutil.copytree(trained.model, tmp_path / "model")
    with pytest.raises(roadsight.RoadsightError, match="no copy in runs/"):
        roadsight.train(scenes, tmp_path, **TINY)


def test_minutes_become_steps_that_the_run_stores(scenes, tmp_path):
    reports = []
    result = roadsight.train(scenes, tmp_path, minutes=0.03, window=64, batch=4, on_progress=reports.append)
    assert result.steps == Calibration.load(open_store(tmp_path / "runs" / result.run)).steps
    assert (reports[-1].step, reports[-1].steps, reports[-1].seconds_left) == (result.steps, result.steps, 0)


def test_a_diverged_run_fails_and_leaves_no_model(scenes, tmp_path):
    with pytest.raises(roadsight.RoadsightError, match="NaN"):
        roadsight.train(scenes, tmp_path, **TINY, optimizer={"name": "sgd", "learning_rate": 1e30})
    assert not [*tmp_path.rglob("model.json"), *tmp_path.rglob("result.json")]


def test_damaged_images_are_named_and_only_many_stop_the_run(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    images = sorted((data / "images/train").iterdir())

    def train_with_damaged(count):
        for image in images[:count]:
            image.write_bytes(image.read_bytes()[:2000])
        return roadsight.train(data, tmp_path / "out", **TINY | {"steps": 10})

    assert train_with_damaged(1).unreadable == (f"images/train/{images[0].name}",)
    with pytest.raises(roadsight.RoadsightError, match="10 of 40 images cannot be decoded"):
        train_with_damaged(10)
