"""Commands replace only what roadsight wrote, and a kill damages none of it."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import pytest

import roadsight
from data_connectors.storage import LocalStore, open_store
from roadsight.inference.card import read_model
from roadsight.studies.experiment import STUDY_FILES, SWEEP_FILES
from roadsight.training.outputs import delete_own, require_own, write_own
from roadsight.training.publishing import publish
from tests.support import TINY, study_file, write_files

MODEL_FILES = ("model", "model/weights.safetensors", "model/model.json", "model/net.py")
COMMANDS = {
    "ablate": lambda data, out: roadsight.ablate(study_file(out.parent), data=data, out=out, use_ray=False),
    "tune": lambda data, out: roadsight.tune(data=data, out=out, **TINY),
    "train": lambda data, out: roadsight.train(data, out, **TINY),
    "import": lambda data, out: roadsight.import_weights(data / "data.yaml", "yolov5n", out),
}


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("verb", "name"),
    [
        *(("ablate", name) for name in (*STUDY_FILES, "study.json", "study-plan.json", *MODEL_FILES)),
        *(("tune", name) for name in (*SWEEP_FILES, "sweep.json", *MODEL_FILES)),
        *(("train", name) for name in MODEL_FILES),
        ("import", "weights.safetensors"),
    ],
)
def test_a_file_of_the_users_is_refused_before_any_work(scenes, tmp_path, verb, name):
    out = write_files(tmp_path / "proj", {name: '{"mine": 1}'})
    with pytest.raises(roadsight.RoadsightError, match="another --out"):
        COMMANDS[verb](scenes, out)
    assert contents(out) == {name: b'{"mine": 1}'}


def test_an_edited_file_is_the_users(tmp_path):
    out = open_store(tmp_path)
    for content in (b"first", b"second"):
        write_own(out, "confirm.yaml", content)
    out.write("confirm.yaml", b"edited")
    delete_own(out, "confirm.yaml")
    with pytest.raises(roadsight.RoadsightError, match="has been changed since"):
        write_own(out, "confirm.yaml", b"third")
    assert out.read("confirm.yaml") == b"edited"


@pytest.fixture
def killed(monkeypatch):
    """Does some work with a kill in the place of its nth change to a file, and says whether it came that far."""

    def run(work, nth):
        changes = itertools.count()

        def dying(change):
            def attempt(*arguments):
                if next(changes) == nth:
                    raise KeyboardInterrupt
                change(*arguments)

            return attempt

        with monkeypatch.context() as patch:
            for name in ("write", "delete"):
                patch.setattr(LocalStore, name, dying(getattr(LocalStore, name)))
            try:
                work()
            except KeyboardInterrupt:
                return True
        return False

    return run


@pytest.mark.parametrize("nth", range(2))
def test_a_file_stays_ours_after_a_kill(tmp_path, killed, nth):
    out = open_store(tmp_path)
    write_own(out, "table.md", b"old")
    assert killed(lambda: write_own(out, "table.md", b"new"), nth)
    require_own(out, ["table.md"])
    delete_own(out, "table.md")
    assert not out.exists("table.md")


@pytest.fixture
def publish_run(stand_in, tmp_path):
    """Publishes, in `tmp_path`, the model of a run that has this name and these weights."""

    def run(name):
        return publish(SimpleNamespace(run=name), open_store(tmp_path))

    for name in "abc":
        read_model(open_store(stand_in(name.encode(), run=name))).save(open_store(tmp_path / f"runs/{name}/model"))
    return run


@pytest.mark.parametrize(("first", "second"), list(itertools.product(range(4), repeat=2)))
def test_kills_as_the_model_is_replaced_leave_the_old_one_or_the_new(publish_run, killed, first, second):
    folder = open_store(publish_run("a"))
    present = "a"
    for name, nth in (("b", first), ("c", second)):
        assert killed(lambda name=name: publish_run(name), nth)
        model = read_model(folder)
        assert model.weights.decode() == model.card.lineage.run in (present, name)
        present = model.card.lineage.run
    publish_run("c")
    assert contents(folder.root) == contents(folder.root.parent / "runs/c/model")


@pytest.mark.parametrize("nth", range(4))
def test_a_first_model_is_published_after_a_kill(publish_run, killed, nth):
    assert killed(lambda: publish_run("a"), nth)
    assert read_model(open_store(publish_run("b"))).weights == b"b"


def test_weights_that_the_user_put_in_the_models_place_stay(publish_run):
    weights = Path(publish_run("a"), "weights.safetensors")
    weights.write_bytes(b"mine")
    with pytest.raises(roadsight.RoadsightError, match="no copy in runs/"):
        publish_run("b")
    assert weights.read_bytes() == b"mine"
