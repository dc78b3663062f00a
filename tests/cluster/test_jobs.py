"""`ray job submit` against a head started with `ray start`, and the demo, each as a user types it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import requests

from data_connectors.storage import open_store
from tests.support import free_port, wait_for

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def submit(s3_server, home):
    # With this file in its home, Ray's dashboard does not ask cloud metadata addresses where it runs.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    port, scratch = free_port(), tempfile.mkdtemp(prefix="ray")  # short, since it holds Unix sockets
    environment = os.environ | {
        "HOME": str(home),
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S": "0",
    }
    start = ["ray", "start", "--head", "--block", "--num-cpus=4", f"--temp-dir={scratch}", f"--dashboard-port={port}"]
    start += [f"--{name}={free_port()}" for name in ("port", "dashboard-agent-listen-port", "ray-client-server-port")]
    head = subprocess.Popen(start, cwd=CHECKOUT, env=environment, stdout=subprocess.DEVNULL)

    token = {"Authorization": f"Bearer {environment['RAY_AUTH_TOKEN']}"}

    def is_up():
        assert head.poll() is None
        try:
            return requests.get(f"http://127.0.0.1:{port}/api/version", headers=token, timeout=5).ok
        except requests.ConnectionError:
            return False

    def run(*arguments):
        line = ["ray", "job", "submit", f"--address=http://127.0.0.1:{port}", *map(str, arguments)]
        return subprocess.run(line, cwd=CHECKOUT, env=environment, capture_output=True, text=True, timeout=600)

    try:
        wait_for(is_up)
        yield run
    finally:
        head.terminate()
        head.wait(60)
        shutil.rmtree(scratch, ignore_errors=True)


def test_a_submitted_study_on_s3_trains_two_rows_at_a_time_with_two_workers_each(submit, s3_scenes, s3_prefix):
    options = ("--data", s3_scenes, "--out", s3_prefix, "--steps", 2, "--seeds", 1, "--num-workers", 2)
    done = submit("jobs/ablation.py", "--", "p2", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Training 2 trials at a time" in done.stdout
    out = open_store(s3_prefix)
    rows = json.loads(out.read("study.json"))["rows"]
    assert [(row["name"], len(row["runs"][0]["worker_weights"])) for row in rows] == [("baseline", 2), ("p2", 2)]
    assert {"report.html", "table.md", "model/model.json", "model/weights.safetensors"} <= set(out.versions())


def test_results_outlive_a_shipped_working_directory(submit, scenes, home):
    shipping = ("--working-dir", ".", "--runtime-env-json", json.dumps({"env_vars": {"PYTHONPATH": "platform"}}))
    done = submit(*shipping, "jobs/ablation.py", "--", "p2", "--data", scenes, "--steps", 1, "--seeds", 1, "--no-ray")
    assert done.returncode == 0, done.stdout + done.stderr
    assert (home / "roadsight/runs/p2/model/model.json").exists()


def test_the_demo_trains_serves_and_draws(command, tmp_path):
    done = command("demo", "--out", tmp_path, "--steps", 2, "--seeds", 1)
    assert done.returncode == 0, done.stderr
    for name in ("report.html", "annotated.jpg"):
        assert str(tmp_path / name) in done.stdout
        assert (tmp_path / name).stat().st_size > 1000
