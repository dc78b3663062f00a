import hashlib
import logging
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# Set before anything imports Ray or boto3: tests keep to loopback, and never see the developer's cluster or account.
for name in [name for name in os.environ if name.startswith(("AWS_", "RAY_ADDRESS", "ROADSIGHT_TOKEN"))]:
    del os.environ[name]
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_NUM_THREADS"] = "1"  # threads that outnumber the cores spin, and slow everything tenfold
os.environ.update(
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="",  # `ray start` posts a report even with the statistics off
    RAY_worker_niceness="0",
    RAY_AUTH_TOKEN=secrets.token_hex(),  # a process reads it once, so all its clusters share it
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NO_ALBUMENTATIONS_UPDATE="1",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
)
# Only `make test-gpu` sees a GPU, so that the other tests give the same results everywhere.
if not os.environ.get("ROADSIGHT_TEST_GPU"):
    os.environ.update(CUDA_VISIBLE_DEVICES="", TRITON_INTERPRET="1")

pytest_plugins = ["tests.browser", "tests.s3_server"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU, and `make test-gpu`")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ROADSIGHT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).resolve().parents[2] / "shared/data"
    if not folder.is_dir():
        pytest.skip("the real datasets are not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small synthetic dataset. Tests that change it take a copy."""
    from data_connectors.storage import open_store
    from data_connectors.synthetic import Scenes, generate

    folder = tmp_path_factory.mktemp("scenes")
    generate(open_store(folder), Scenes(images=50, size=160))
    return folder


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """A run that has learnt to find the vehicles in `scenes`."""
    import roadsight

    return roadsight.train(scenes, tmp_path_factory.mktemp("trained"), steps=300, window=96, batch=8)


@pytest.fixture
def stand_in(tmp_path):
    """Makes MODEL folders whose weights are any bytes, for tests that never run them."""
    from data_connectors.input_config import Scaling
    from data_connectors.storage import open_store
    from model_defs.catalog import resolve
    from roadsight.inference.card import WEIGHTS_FILE, DataOrigin, DetectorConfig, Lineage, ModelCard, Validation

    def make(weights, run=None):
        spec, folder = resolve("yolov5n"), open_store(tmp_path / "sources" / weights.hex())
        anchors = ((8, 8),) * spec.anchor_count
        detector = DetectorConfig(
            name="yolov5n", spec=spec, classes=("car",), anchors=anchors, scaling=Scaling(), context=64
        )
        scores = Validation(AP=0.5, AP50=0.75, AP_small=None, precision=1, recall=1, score_threshold=0.3, images=9)
        data = DataOrigin(address="", format="yolo", fingerprint="", synthetic=True)
        lineage = run and Lineage(run=run, steps=1, config={}, data=data, held_out=(), start_sha256=None)
        digest = hashlib.sha256(weights).hexdigest()
        folder.write(WEIGHTS_FILE, weights)
        ModelCard(detector=detector, lineage=lineage, weights_sha256=digest, validation=scores).save(folder)
        return folder.address

    return make


@pytest.fixture(autouse=True)
def _own_log_handlers(monkeypatch):
    """A command run in this process logs to its test's captured stream, which closes with that test."""
    monkeypatch.setattr(logging.getLogger("roadsight"), "handlers", [])


@pytest.fixture(autouse=True)
def _same_threads_afterwards():
    """A replica sets torch's threads for its whole process, and later tests would then share their cores."""
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    yield
    if torch:
        torch.set_num_threads(threads)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process and returns its standard output."""
    from roadsight.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        assert stop.value.code == 0, stop.value.code
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def command():
    """Runs a command as a process of its own."""

    def run(*arguments, **environment):
        line = [sys.executable, "-m", "roadsight", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=600, env=os.environ | environment)

    return run
