import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import psutil
import pytest
import ray
import requests
import yaml
from ray import serve
from ray.serve.schema import ServeDeploySchema

import roadsight
from roadsight.access import TOKEN_VARIABLE
from roadsight.cluster.serving import build
from roadsight.cluster.session import session
from tests.support import free_port, wait_for

pytestmark = pytest.mark.slow

DEPLOY = Path(__file__).parents[2] / "deploy"
TOKEN = "0123456789abcdef"


def manifest(name):
    return yaml.safe_load((DEPLOY / f"kuberay/{name}.yaml").read_text())["spec"]


def test_the_serve_config_serves_a_registry_on_s3(trained, scenes, s3_prefix, tmp_path, monkeypatch):
    roadsight.promote(trained.model, "cars", registry=s3_prefix)
    monkeypatch.setenv("ROADSIGHT_REGISTRY", s3_prefix)
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    port, config = free_port(), tmp_path / "serve.yaml"
    config.write_text((DEPLOY / "serve.yaml").read_text().replace("port: 8000", f"port: {port}"))
    image = next((scenes / "images/val").iterdir()).read_bytes()
    url, signed = f"http://127.0.0.1:{port}/v1/models/cars/detect", {"Authorization": f"Bearer {TOKEN}"}

    def is_running():
        application = serve.status().applications["roadsight"]
        assert application.status != "DEPLOY_FAILED", application
        return application.status == "RUNNING"

    with session("local"):
        address = ray.get_runtime_context().gcs_address
        run = [Path(sys.executable).with_name("serve"), "run", config, "--address", address, "--non-blocking"]
        subprocess.run(run, check=True, timeout=120)
        expected = roadsight.load(trained.model).predict(image)
        wait_for(is_running)
        assert wait_for(lambda: requests.post(url, image, headers=signed, timeout=60), 30).json() == expected
        assert requests.post(url, image, timeout=60).status_code == 401
        assert requests.post(url, b"text", headers=signed, timeout=60).status_code == 400
        serve.shutdown()


@pytest.mark.parametrize(
    ("name", "key"), [("raycluster", None), ("rayjob", "rayClusterSpec"), ("rayservice", "rayClusterConfig")]
)
def test_the_pods_fit_the_schema_of_kubernetes(name, key):
    cluster = manifest(name)[key] if key else manifest(name)
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **group["template"]}, "1.37", strict=True)
    assert cluster["rayVersion"] == ray.__version__


def test_the_service_holds_a_valid_serve_config():
    (application,) = ServeDeploySchema.model_validate(
        yaml.safe_load(manifest("rayservice")["serveConfigV2"])
    ).applications
    assert application.import_path == f"{build.__module__}:{build.__name__}"
    assert isinstance(build(application.args), serve.Application)


@pytest.mark.skipif(not shutil.which("docker-compose"), reason="needs docker-compose")
def test_the_compose_file_is_valid_needs_its_secrets_and_publishes_on_loopback():
    check = ["docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    secrets = dict.fromkeys(("S3_ACCESS_KEY", "S3_SECRET_KEY", TOKEN_VARIABLE), TOKEN)
    services = json.loads(subprocess.check_output(check, env=os.environ | secrets))["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert subprocess.run(check, env=os.environ | secrets | {TOKEN_VARIABLE: ""}, capture_output=True).returncode


def test_the_command_serves_a_lone_model_and_leaves_nothing_running(trained, scenes):
    image = next((scenes / "images/val").iterdir()).read_bytes()
    line = [sys.executable, "-m", "roadsight", "serve", trained.model, "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            answer = requests.post(server.stdout.readline().split()[-1], image, timeout=60)
            started = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.terminate()
    assert (answer.json(), server.returncode) == (roadsight.load(trained.model).predict(image), 0)
    wait_for(lambda: not any(process.is_running() and process.status() != "zombie" for process in started), 30)
