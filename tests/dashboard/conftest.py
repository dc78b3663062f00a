import shutil

import pytest
from starlette.testclient import TestClient

import roadsight
from data_connectors.storage import open_store
from roadsight.dashboard.app import create_app
from roadsight.dashboard.control import Control
from roadsight.dashboard.run_index import RunIndex
from roadsight.dashboard.site import Sources
from roadsight.registry.catalog import Registry
from tests.dashboard.support import MARKUP, NotedJobs
from tests.support import study_file


@pytest.fixture(scope="session")
def _study(scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    diverging = {"optimizer": {"name": "sgd", "learning_rate": 1e30}}
    changes = [{"name": MARKUP, "set": {"augment": {"zoom": 0.4}}}, {"name": "diverges", "set": diverging}]
    baseline = {"steps": 10, "window": 64, "batch": 4, "labels": {"merge": {"car": MARKUP}}}
    roadsight.ablate(study_file(folder, changes=changes, baseline=baseline), data=scenes, out=folder, use_ray=False)
    return folder


@pytest.fixture
def study(_study, tmp_path):
    """A finished ablation in the run store. One row has markup for a name, and one has failed."""
    copy = shutil.copytree(_study, tmp_path / "runs/team/study", ignore=shutil.ignore_patterns("*.safetensors"))
    for weights in _study.rglob("weights.safetensors"):
        (copy / weights.relative_to(_study)).symlink_to(weights)
    return copy


@pytest.fixture
def jobs():
    return NotedJobs()


@pytest.fixture
def start(tmp_path, jobs):
    """Starts a dashboard's application, with no server, and gives a client of it."""

    def start(runs=tmp_path / "runs", token=None):
        run_index, registry = RunIndex(open_store(runs)), Registry(tmp_path / "registry")
        run_index.jobs = jobs
        run_index.fresh_view()
        app = create_app(Sources(run_index, Control(run_index, registry.store.address), registry), token)
        return TestClient(app, "http://127.0.0.1", client=("127.0.0.1", 1))

    return start
