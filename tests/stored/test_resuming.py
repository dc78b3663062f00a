"""The commands of write.py, given again to this release."""

import pytest

import roadsight
from data_connectors.storage import open_store
from model_defs.catalog import MODELS
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.run import Progress, RunResult, run_store

SHORT = {"window": 64, "batch": 8, "precision": "fp32"}


@pytest.fixture(autouse=True)
def _as_narrow_as_they_were(monkeypatch):
    monkeypatch.setitem(MODELS, "roadsight-n", MODELS["roadsight-n"].model_copy(update={"width": 1 / 32}))


@pytest.fixture
def on_s3(stored, s3_prefix):
    """They were written on S3, where a copy of the data has the same versions."""

    def upload(folder):
        source, target = open_store(stored / folder), open_store(f"{s3_prefix}/{folder}")
        target.map(lambda key: target.write(key, source.read(key)), source.versions())
        return target

    return upload


def runs_in(out):
    return {key.partition("/")[0] for key in out.child("runs").versions()}


@pytest.mark.parametrize("keep_leaks", [False, True])
def test_a_finished_run_is_reused(on_s3, keep_leaks):
    data, out = on_s3("data/split"), on_s3("runs/finished")
    (name,) = runs_in(out)
    result = roadsight.train(data.address, out.address, steps=800, labels={"keep_leaks": keep_leaks}, **SHORT)
    assert (result.run, result.seconds) == (name, RunResult.load(run_store(out, name)).seconds)
    assert runs_in(out) == {name}


def test_an_unfinished_run_goes_on_from_its_checkpoint_each_time(on_s3):
    class Stop(roadsight.Callback):
        def on_log(self, trainer, point):
            steps.append(point.step)
            raise KeyboardInterrupt

    data, out, steps = on_s3("data/split"), on_s3("runs/unfinished"), []
    names = runs_in(out)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            roadsight.train(data.address, out.address, steps=2000, callbacks=[Stop()], **SHORT)
    assert 10 < steps[0] < steps[1]
    assert runs_in(out) == names


@pytest.mark.slow
def test_an_unfinished_study_keeps_its_runs(on_s3):
    data, out = on_s3("data/split"), on_s3("studies/unfinished")
    begun = {name: state.history[0] for name in runs_in(out) if (state := Progress.find(run_store(out, name)))}
    study = roadsight.ablate("p2", data=data.address, out=out.address, seeds=[0, 1], use_ray=False, steps=100, **SHORT)
    first_points = {run.run: run.history[0] for row in study.rows for run in row.runs}
    assert len(begun) == 2
    assert begun.items() <= first_points.items()


@pytest.mark.slow
def test_an_unfinished_sweep_keeps_its_trials(on_s3):
    data, out = on_s3("data/split"), on_s3("sweeps/unfinished")
    before = SweepResult.load(out).trials
    after = roadsight.tune(out.locate("definition.yaml"), data=data.address, out=out.address).trials
    assert "running" in {trial.state for trial in before} - {trial.state for trial in after}
    for then, now in zip(before, after, strict=False):
        assert (now.run, now.params, now.scores[: len(then.scores)]) == (then.run, then.params, then.scores)
