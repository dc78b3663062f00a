from pathlib import Path

import pytest
import yaml
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

import roadsight
from roadsight.studies.sampling import Sampling
from roadsight.studies.sweep import Stopping, Sweep, load_sweep
from roadsight.studies.sweep_state import SweepResult, Trial

EXAMPLE = Path(__file__).parents[2] / "jobs/example_sweep.yaml"


def state_of(sweep, trials=()):
    return SweepResult.model_construct(sweep=sweep, trials=trials)


def test_a_space_names_any_setting_and_model_changes():
    sweep = load_sweep(EXAMPLE, {}, {"recipe": "frames"})
    sweep.check()
    config = sweep.config(
        {"optimizer.learning_rate": 0.02, "anchors_per_level": 2, "add.level": "p2", "add.loss": None}
    )
    assert (config.optimizer.learning_rate, config.optimizer.name) == (0.02, "sgd")
    assert (config.model, config.spec().anchor_count) == ("yolov5n+p2", 8)


def test_a_space_may_be_nested_and_in_yamls_short_exponents(tmp_path):
    (tmp_path / "s.yaml").write_text("space:\n  optimizer:\n    learning_rate: {low: 1e-4, high: 1e-2, log: yes}")
    distributions = Sampling(state_of(load_sweep(tmp_path / "s.yaml", {}, {}))).distributions
    assert distributions == {"optimizer.learning_rate": FloatDistribution(1e-4, 1e-2, log=True)}


def test_a_range_is_of_whole_numbers_only_where_the_setting_is():
    distributions = Sampling(state_of(load_sweep(EXAMPLE, {}, {}))).distributions
    assert distributions["anchors_per_level"] == IntDistribution(1, 5)
    assert distributions["loss.anchor_ratio"] == FloatDistribution(2, 4)
    assert distributions["add.level"] == CategoricalDistribution([0, 1])


@pytest.mark.parametrize("name", ["default", "anchors"])
def test_the_default_recipe_lies_in_the_built_in_spaces(name):
    sweep = load_sweep(name, {}, {})
    sweep.check()
    assert Sampling(state_of(sweep)).point(Trial(number=0, params={}, run=None)).keys() == sweep.space.keys()


def test_the_setting_that_decides_the_score_is_the_one_that_mattered():
    sweep = Sweep(name="s", space={name: {"low": 0, "high": 1} for name in ("augment.hue", "augment.mixup")})
    values = [{"augment.hue": number * 7 % 20 / 20, "augment.mixup": number / 20} for number in range(20)]
    trials = [Trial(number=1, params=one, run="", state="finished", scores=[one["augment.mixup"]]) for one in values]
    assert Sampling(state_of(sweep, trials)).importance()["augment.mixup"] > 0.7


def test_rungs_double_up_to_the_end():
    assert (Stopping().steps(800), Stopping().steps(3)) == ([100, 200, 400, 800], [1, 3])


@pytest.mark.parametrize(
    ("space", "cause"),
    [
        ({"optimizer.learning_rat": [1, 2]}, "the nearest is 'learning_rate'"),
        ({"augment.zoom": {"low": 0, "high": 3}}, "augment.zoom: Input should be less than 1"),
        ({"augment.zoom": {"low": 0.5, "high": 0.1}}, "low must be below high"),
        ({"augment.zoom": {"low": 0, "high": 0.5, "log": True}}, "a log range lies above 0"),
        ({"augment.zoom": 0.3}, "a list of choices, or a low and a high"),
        ({"add": [None, "p9"]}, "unknown model change 'p9'"),
        ({"anchor_scale": [1, 2]}, "roadsight-n takes no anchors"),
        ({"steps": [1, 2]}, "all trials share their steps"),
    ],
)
def test_bad_spaces_are_refused_before_any_work(tmp_path, space, cause):
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump({"space": space}))
    with pytest.raises(roadsight.USER_ERRORS, match=cause):
        roadsight.tune(tmp_path / "sweep.yaml", data="synthetic", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()
