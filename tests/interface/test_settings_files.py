import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from roadsight import RoadsightError
from roadsight.documents import parse_settings, validate
from roadsight.studies.study import load_study
from roadsight.studies.sweep import load_sweep
from roadsight.training.config import TrainConfig


def config(text):
    return validate(TrainConfig, parse_settings(text.encode(), "file"), "file")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("minutes: 1:30", "minutes: expected a number, not '1:30'"),
        ("minutes: 1:30.5", "minutes: expected a number, not '1:30.5'"),
        ("minutes: 1,5", "minutes: expected a number, not '1,5'"),
        ("epochs: yes", "epochs: expected a whole number, not 'yes'"),
        ("epochs: true", "epochs: expected a number, not true or false"),
        ("augment: {mixup: on}", "augment.mixup: expected a number, not 'on'"),
        ("augment: {mixup: true}", "augment.mixup: expected a number, not true or false"),
        ("labels: {split: [8, true, 1]}", "labels.split.1: expected a number, not true or false"),
        ("optimizer: {learning_rate: .inf}", "learning_rate: expected a number"),
        ("classes: [1.10]", "classes.0: expected text, so put 1.1 in quotes"),
    ],
)
def test_a_value_of_the_wrong_kind_is_refused(text, cause):
    with pytest.raises(RoadsightError) as error:
        config(text)
    assert cause in str(error.value)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("epochs: 010", {"epochs": 10}),
        ("steps: 10_000", {"steps": 10_000}),
        ("optimizer: {learning_rate: 1e-3}", {"optimizer": {"learning_rate": 0.001}}),
        ("minutes: .5", {"minutes": 0.5}),
        ("ema: no\ncompile: On", {"ema": False, "compile": True}),
        ("classes: [no, ON, 007, 12:30]", {"classes": ["no", "ON", "007", "12:30"]}),
        ("weights: 2024-01-05", {"weights": "2024-01-05"}),
        ("labels: {merge: {0: car, 1.10: bus}}", {"labels": {"merge": {"0": "car", "1.10": "bus"}}}),
        ("<<: {epochs: 3}\nbatch: ~", {"epochs": 3}),
    ],
)
def test_a_value_is_read_as_it_was_meant(text, settings):
    assert config(text) == TrainConfig(**settings)


@pytest.mark.parametrize(
    ("load", "text"),
    [
        (load_study, "changes: [p2]\nseeds: [0, true]"),
        (load_study, "changes: [p2]\nmax_latency_ms: 1:30"),
        (load_study, "changes: [{name: more, set: {batch: true}}]"),
        (load_sweep, "trials: yes"),
        (load_sweep, "space: {augment.mixup: {low: false, high: true}}"),
        (load_sweep, "space: {augment.mixup: [false, true]}"),
    ],
)
def test_studies_and_sweeps_are_held_to_the_same(tmp_path, load, text):
    def check():
        experiment = load(file, {}, {})
        return experiment.rows() if load is load_study else experiment.check()

    (file := tmp_path / "file.yaml").write_text(text)
    with pytest.raises(RoadsightError, match=r"expected a (whole )?number"):
        check()


@given(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text("01.e-:_yn")
)
def test_what_roadsight_writes_is_read_back(value):
    assert parse_settings(yaml.safe_dump({"key": value}).encode(), "file") == {"key": value}
