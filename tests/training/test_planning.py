import pytest

from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.documents import read_settings, validate
from roadsight.errors import RoadsightError
from roadsight.training.config import TrainConfig, override
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig
from tests.support import write_files


@pytest.fixture
def plan(scenes, tmp_path):
    def make(workers=1, **settings):
        config = validate(TrainConfig, settings, "settings")
        return plan_run(config, open_dataset(scenes), open_store(tmp_path), DistributedConfig(workers=workers))

    return make


def test_given_settings_are_never_replaced(plan):
    anchors = tuple((side, side) for side in range(5, 50, 5))
    run = plan(model="yolov5n", batch=6, window=96, image_size=320, anchors=anchors, epochs=3, classes="TRUCK").plan
    assert (run.batch, run.input_config.width, run.input_config.scaling.long_side, run.steps) == (6, 96, 320, 20)
    assert (run.detector.anchors, run.detector.classes) == (anchors, ("truck",))


def test_the_frames_recipe_is_a_preset_under_the_users_settings(plan):
    run = plan(recipe="frames", optimizer={"learning_rate": 0.02}).plan
    assert (run.input_config.windows, run.input_config.width, run.batch) == (False, 640, 16)
    assert (run.config.optimizer.name, run.config.optimizer.peak_rate) == ("sgd", 0.02)


def test_a_runs_name_follows_all_that_decides_it(plan):
    variants = [
        {},
        {"seed": 1},
        {"model": "yolov5n+eiou"},
        {"classes": "car"},
        {"augment": {"zoom": 0}},
        {"workers": 2},
    ]
    assert len({plan(**settings).name for settings in variants}) == len(variants)
    assert plan().name == plan().name


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"epoch": 3}, r"unknown key 'epoch' \(the nearest is 'epochs'\)"),
        ({"augment": {"mosiac": "none"}}, r"unknown key 'augment.mosiac' \(the nearest is 'mosaic'\)"),
        ({"epochs": 3, "minutes": 1}, "only one of"),
        ({"batch": 0}, "batch: Input should be greater than 0"),
        ({"classes": "car,boat"}, "no class 'boat'; it has car, truck"),
        ({"model": "yolov5n", "anchors": [[1, 2]]}, "needs 9 anchors"),
        ({"batch": 2, "workers": 3}, "cannot be shared by 3 workers"),
    ],
)
def test_bad_settings_are_refused(plan, settings, cause):
    with pytest.raises(RoadsightError, match=cause):
        plan(**settings)


def test_a_flags_length_replaces_the_files():
    assert override({"epochs": 3, "batch": 2}, {"minutes": 1}) == {"batch": 2, "minutes": 1}


def test_settings_files(tmp_path):
    write_files(tmp_path, {"a.yaml": "\ufeffoptimizer:\r\n  learning_rate: 1e-3\r\n", "b.yaml": "batch: 1\nbatch: 2"})
    assert validate(TrainConfig, read_settings(tmp_path / "a.yaml"), "a").optimizer.peak_rate == 0.001
    with pytest.raises(RoadsightError, match=r"'batch' is set twice.*line 2"):
        read_settings(tmp_path / "b.yaml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: &a {b: *a}", "holds itself"),
        ("k0: &k0 [1]\n" + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(12)), "over 1,000,000"),
    ],
)
def test_settings_that_aliases_blow_up_are_refused(tmp_path, text, cause):
    with pytest.raises(RoadsightError, match=cause):
        read_settings(write_files(tmp_path, {"a.yaml": text}) / "a.yaml")


def test_anchors_for_a_model_that_takes_none_are_pointed_out(plan, caplog):
    plan(recipe="song")
    assert not caplog.records
    plan(anchors="evolution")
    assert "roadsight-n takes no anchors" in caplog.text
