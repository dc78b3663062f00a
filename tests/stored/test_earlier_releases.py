import json
import shutil

import pytest
import safetensors.torch
import torch
from starlette.testclient import TestClient

import roadsight
from data_connectors.storage import open_store
from model_defs.user_blocks import NO_BLOCKS
from roadsight.api.claiming import claim
from roadsight.api.inputs import open_data
from roadsight.api.launching import open_output
from roadsight.dashboard.app import create_app
from roadsight.dashboard.control import Control
from roadsight.dashboard.launch import Launch
from roadsight.dashboard.run_index import RunIndex
from roadsight.dashboard.site import Sources
from roadsight.documents import read_settings
from roadsight.evaluation.diagnosis import Diagnosis
from roadsight.inference.card import ModelCard, read_model
from roadsight.inference.model_files import load_network
from roadsight.registry.catalog import Registry
from roadsight.registry.history import Change
from roadsight.studies import results
from roadsight.studies.experiment import STUDY_FILES, SWEEP_FILES
from roadsight.studies.study import load_study
from roadsight.studies.sweep import load_sweep
from roadsight.studies.sweep_state import SweepResult
from roadsight.training import checkpoint
from roadsight.training.config import TrainConfig
from roadsight.training.outputs import write_own
from roadsight.training.run import Calibration, Failure, Progress, Run, RunPlan, RunResult
from roadsight.training.train_step import TrainStep

OF_RUNS = [RunPlan, Calibration, Progress, Failure, RunResult, Diagnosis, results.TestScores]
DOCUMENTS = [*OF_RUNS, ModelCard, Change, results.StudyPlan, results.StudyResult, SweepResult, Launch]


def assert_holds(opened, written, where):
    """A later release may add keys, and loses no value."""
    if isinstance(written, dict):
        for key, value in written.items():
            assert key in opened, f"{where}.{key}"
            assert_holds(opened[key], value, f"{where}.{key}")
    elif isinstance(written, list):
        for place, pair in enumerate(zip(opened, written, strict=True)):
            assert_holds(*pair, f"{where}.{place}")
    else:
        assert opened == written, where


@pytest.mark.parametrize("kind", DOCUMENTS, ids=lambda kind: kind.FILE)
def test_every_document_opens_whole(stored, kind):
    paths = list(stored.rglob(kind.FILE))
    assert paths
    for path in paths:
        written = json.loads(path.read_text())
        del written["format_version"]
        assert_holds(kind.load(open_store(path.parent)).model_dump(mode="json"), written, str(path))


def test_no_kind_of_document_is_left_untested(stored):
    names = {path.name for path in stored.rglob("*.json") if "format_version" in path.read_text()}
    assert names == {kind.FILE for kind in DOCUMENTS}


def test_every_models_weights_load(stored):
    for path in stored.rglob("weights.safetensors"):
        loaded = load_network(read_model(open_store(path.parent))).state_dict()
        torch.testing.assert_close(dict(loaded), safetensors.torch.load_file(path), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "backend"), [("plain", "torch"), *((name, "auto") for name in ("plain", "onnx", "openvino", "int8"))]
)
def test_a_model_finds_what_it_found(stored, name, backend):
    expected = json.loads((stored / "models/detections.json").read_text())[name][:3]
    predictor = roadsight.load(stored / "models" / name, backend=backend)
    found = predictor.predict(stored / "data/split/images/val/scene_00004.jpg")["detections"][:3]
    for now, then in zip(found, expected, strict=True):  # within what bf16 and another processor change
        assert now["label"] == then["label"]
        assert now["box"] == pytest.approx(then["box"], abs=1)
        assert now["score"] == pytest.approx(then["score"], abs=0.05)


def test_a_model_scores_as_it_did(stored):
    card = ModelCard.load(open_store(model := stored / "models/plain"))
    assert pytest.approx(card.validation.AP, abs=0.02) == roadsight.evaluate(model, stored / "data/split").AP


def test_a_model_remembers_the_images_that_it_held_out(stored):
    card = ModelCard.load(open_store(model := stored / "runs/timed/model"))
    assert roadsight.evaluate(model, stored / "data/unsplit").images == len(card.lineage.held_out) < 20


def test_a_registry_keeps_its_history_and_takes_more(stored, tmp_path):
    registry = Registry(folder := shutil.copytree(stored / "models/registry", tmp_path / "registry"))
    cars, small = registry.models()
    assert (cars.aliases, small.aliases) == ({"live": 1, "staging": 2}, {"live": 1})
    assert [registry.read("cars", one).card.detector.name for one in cars.versions] == ["roadsight-n", "yolov5n"]
    assert registry.read("small", small.version("live")).card.export.int8

    assert roadsight.promote(stored / "runs/timed/model", "cars", registry=folder).version.number == 2
    assert roadsight.promote(stored / "models/onnx", "cars", registry=folder).version.number == 3
    assert roadsight.rollback("cars", registry=folder).version.number == 2


@pytest.mark.parametrize("kind", ["runs", "studies", "sweeps"])
def test_a_checkpoint_restores_into_a_train_step(stored, kind):
    (path,) = (out := stored / kind / "unfinished").rglob("checkpoint.safetensors")
    plan = RunPlan.load(open_store(path.parent))
    run = Run(path.parent.name, plan, open_data(stored / "data/split", None), open_store(out), NO_BLOCKS, None)
    train_step = TrainStep(run, torch.device("cpu"))
    journal = checkpoint.resume(run.store, train_step, threads=1)
    assert 0 < journal.step == journal.history[-1].step < plan.steps
    saved = safetensors.torch.load_file(path)
    del saved["journal"]
    torch.testing.assert_close(train_step.state(), saved, rtol=0, atol=0)


def test_the_settings_that_a_sweep_wrote_are_read(stored):
    out = stored / "sweeps/finished"
    result = SweepResult.load(open_store(out))
    assert TrainConfig(**read_settings(out / "best.yaml")) == result.sweep.config(result.best.params)
    assert load_sweep(out / "definition.yaml", {}, {}).space == result.sweep.space
    assert len(load_study(out / "confirm.yaml", {}, {}).seeds) == 3


@pytest.mark.parametrize(("kind", "files"), [("studies", STUDY_FILES), ("sweeps", SWEEP_FILES)])
def test_the_files_of_a_finished_folder_are_known_as_roadsights(stored, tmp_path, kind, files):
    out = open_output(shutil.copytree(stored / kind / "finished", tmp_path / "out"))
    claim(out, files)
    for name in files:
        write_own(out, name, b"new")
        assert out.read(name) == b"new"


def test_the_dashboard_shows_all_of_it(stored):
    run_index, registry = RunIndex(open_store(stored)), Registry(stored / "models/registry")
    view = run_index.fresh_view()
    assert not view.fault
    assert not any(work.folder.faults for work in view.works.values())
    finished = {key for key, work in view.works.items() if work.state == "finished"}
    assert finished == {"runs/finished", "runs/timed", "studies/finished", "sweeps/finished"}
    assert view.works.keys() - finished == {"runs/unfinished", "studies/unfinished", "sweeps/unfinished"}

    app = create_app(Sources(run_index, Control(run_index, registry.store.address), registry), None)
    client = TestClient(app, "http://127.0.0.1", client=("127.0.0.1", 1))
    for page in ("/", "/runs", "/models/cars", *(f"/jobs/{key}" for key in view.works)):
        assert client.get(page).status_code == 200, page
