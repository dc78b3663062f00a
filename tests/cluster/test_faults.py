"""A cluster of two nodes with one CPU each, and storage on S3. Things are killed as a user's would die."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from unittest import mock

import pytest
import torch
import yaml

import roadsight
from data_connectors.storage import open_store
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.run import CHECKPOINT_FILE
from tests.support import TINY, is_gone, study_file, wait_for

pytestmark = pytest.mark.slow

BASELINE = TINY | {"model": "yolov5n+gate"}


@pytest.fixture(scope="module")
def nodes(s3_server):
    from ray._private import services
    from ray.cluster_utils import Cluster

    scratch = tempfile.mkdtemp(prefix="ray")  # short, since it holds Unix sockets
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500, "health_check_failure_threshold": 4}
    with (
        mock.patch.dict(os.environ, RAY_AUTH_MODE="token", RAY_TMPDIR=scratch),
        mock.patch.object(services, "start_api_server", return_value=(None, None)),
    ):
        cluster = Cluster()
        try:
            cluster.add_node(num_cpus=1, include_dashboard=False, temp_dir=f"{scratch}/ray", _system_config=quick)
            yield cluster
        finally:
            cluster.shutdown()
            shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def driver(*arguments):
    line = [sys.executable, "-m", "roadsight", *map(str, arguments)]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_study_outlives_a_worker_a_node_and_its_driver(nodes, gate, s3_scenes, s3_prefix, tmp_path):
    study = study_file(tmp_path, baseline=BASELINE | {"steps": 50}, changes=["eiou"])
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as on each node
    unbroken = roadsight.ablate(study, data=s3_scenes, out=tmp_path, blocks=gate.blocks, use_ray=False)
    torch.set_num_threads(threads)
    assert gate.take_steps() == 2 * 50

    second_node = nodes.add_node(num_cpus=1)
    options = ("--data", s3_scenes, "--out", s3_prefix, "--blocks", gate.blocks, "--address", nodes.address, "--json")
    gate.hold()
    with driver("ablate", study, *options) as first:
        one, other = gate.wait_for_workers(2, lambda: first.poll() is None)
        assert one.ppid() != other.ppid()  # side by side, on both nodes
        one.kill()
        (replacement,) = gate.wait_for_workers(1, lambda: first.poll() is None)
        first.kill()
    wait_for(lambda: is_gone(replacement) and is_gone(other))
    with driver("ablate", study, *options) as second:
        workers = gate.wait_for_workers(2, lambda: second.poll() is None)
        nodes.remove_node(second_node, allow_graceful=False)
        wait_for(lambda: any(map(is_gone, workers)))
        gate.release()
        resumed = json.load(second.stdout)  # the losses left nothing in the way of its JSON

    for row, expected in zip(resumed["rows"], unbroken.rows, strict=True):
        assert row["runs"][0]["worker_weights"] == list(expected.runs[0].worker_weights)
        ours, theirs = (open_store(model) for model in (row["runs"][0]["model"], expected.runs[0].model))
        assert ours.read("weights.safetensors") == theirs.read("weights.safetensors")
    assert gate.take_steps() == 2 * 50 + 4 * 4  # each of four lost workers was 4 steps past its checkpoint
    assert not any(key.endswith(CHECKPOINT_FILE) for key in open_store(s3_prefix).versions())


def test_a_sweep_on_one_cpu_resumes_after_a_kill(nodes, gate, scenes, tmp_path):
    space = {"optimizer.learning_rate": {"low": 1e-3, "high": 1e-2}, "optimizer.name": ["muon", "adamw"]}
    content = {"baseline": BASELINE | {"steps": 10}, "space": space, "trials": 4, "stopping": {"rungs": 1}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(content))
    line = ("tune", tmp_path / "sweep.yaml", "--data", scenes, "--out", tmp_path, "--blocks", gate.blocks, "--json")
    gate.hold()
    with driver(*line, "--address", nodes.address) as first:
        (worker,) = gate.wait_for_workers(1, lambda: first.poll() is None)
    wait_for(lambda: is_gone(worker))
    before = SweepResult.load(open_store(tmp_path))
    assert [(trial.state, bool(trial.params)) for trial in before.trials] == [("finished", False), ("running", True)]

    gate.release()
    with driver(*line, "--address", nodes.address) as second:
        printed = json.load(second.stdout)
    after = SweepResult.load(open_store(tmp_path))
    assert (after.trials[0], after.trials[1].params) == (before.trials[0], before.trials[1].params)
    assert len({trial.run for trial in after.trials if trial.state in ("finished", "stopped")}) == 4
    assert gate.take_steps() == after.steps_taken + 4
    assert not list(tmp_path.rglob(CHECKPOINT_FILE))
    assert roadsight.train(scenes, tmp_path, config=printed["config"], blocks=gate.blocks).run == printed["best"]["run"]
    assert "Trials at each rung" in (tmp_path / "report.html").read_text()
