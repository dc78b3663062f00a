import json
import os
import signal
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest

import roadsight
from tests.support import TINY, free_port, wait_for
from tests.training.test_callbacks import Diary


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    port = free_port()
    stores = [f"--backend-store-uri=sqlite:///{tmp_path}/mlflow.db", f"--artifacts-destination={tmp_path}/artifacts"]
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1", *stores]
    process, uri = subprocess.Popen(command, cwd=tmp_path, process_group=0), f"http://127.0.0.1:{port}"

    def answers():
        assert process.poll() is None
        with suppress(httpx.TransportError):
            return httpx.get(f"{uri}/health").is_success

    try:
        wait_for(answers)
        yield uri
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.slow
def test_a_resumed_run_is_one_run_with_its_settings_curves_scores_and_model(cli, server, scenes, tmp_path):
    settings = TINY | {"steps": 25, "mlflow": {"uri": server, "experiment": "cars"}}
    with pytest.raises(roadsight.RoadsightError, match="no more"):
        roadsight.train(scenes, tmp_path / "out", callbacks=[Diary(fails_at=10)], **settings)

    from mlflow import MlflowClient

    client = MlflowClient(server)
    assert [run.info.status for run in client.search_runs(["1"])] == ["FAILED"]
    (config := tmp_path / "config.yaml").write_text(json.dumps(settings))
    result = json.loads(cli("train", "--data", scenes, "--out", tmp_path / "out", "--config", config, "--json"))

    (run,) = client.search_runs([client.get_experiment_by_name("cars").experiment_id])
    assert run.info.status == "FINISHED"
    assert (run.data.params["steps"], run.data.params["config.optimizer.learning_rate"]) == ("25", "0.006")
    assert run.data.metrics["scores/AP"] == result["scores"]["AP"]
    assert sorted(point.step for point in client.get_metric_history(run.info.run_id, "loss/box")) == [10, 20, 25]
    model = client.download_artifacts(run.info.run_id, "model", str(tmp_path))
    assert roadsight.load(model, backend="torch").classes == ("car", "truck")


def test_a_server_that_is_not_there_is_named_before_any_step(scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with pytest.raises(roadsight.RoadsightError, match=r"MLflow at http://127\.0\.0\.1:9 cannot take the run"):
        roadsight.train(scenes, tmp_path, **TINY, mlflow={"uri": "http://127.0.0.1:9"})


def test_a_password_in_the_address_is_refused_and_not_repeated(scenes, tmp_path):
    with pytest.raises(roadsight.RoadsightError, match="MLFLOW_TRACKING_PASSWORD") as error:
        roadsight.train(scenes, tmp_path, mlflow={"uri": "http://me:secret@127.0.0.1:9"})
    assert "secret" not in str(error.value)


def test_a_server_that_is_lost_after_the_start_fails_no_run(scenes, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr("roadsight.training.launch.require_server", lambda config: None)
    assert roadsight.train(scenes, tmp_path, **TINY, mlflow={"uri": "http://127.0.0.1:9"}).steps == 3
    assert caplog.text.count("may miss some of this run") == 1
