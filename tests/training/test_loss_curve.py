"""A refactor leaves these figures alone. A change that moves them on purpose raises `identity.TRAINING_VERSION`."""

import pytest

import roadsight

CURVES = {"roadsight-n": [11.6601, 11.6216, 11.5794], "yolov5n": [0.1863, 0.1832, 0.1829]}


@pytest.mark.parametrize("model", CURVES)
def test_a_seeded_run_follows_its_recorded_loss_curve(scenes, tmp_path, model):
    # A low rate, so that another processor's rounding does not grow.
    settings = {"window": 64, "batch": 4, "steps": 30, "precision": "fp32", "optimizer": {"learning_rate": 5e-4}}
    history = roadsight.train(scenes, tmp_path, model=model, **settings).history
    assert [point.loss for point in history if point.loss] == pytest.approx(CURVES[model], rel=3e-3)
