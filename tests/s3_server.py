"""A real S3 server on loopback: SeaweedFS where `weed` is on the PATH, and moto's server otherwise."""

import json
import os
import shutil
import subprocess
import sys
import uuid
from unittest import mock

import pytest

from tests.support import free_port, wait_for

HAS_SEAWEEDFS = shutil.which("weed") is not None
_ACCESS_KEY, _SECRET_KEY = "test-access", "test-secret"


def _seaweedfs(folder, port):
    identity = {
        "name": "test",
        "credentials": [{"accessKey": _ACCESS_KEY, "secretKey": _SECRET_KEY}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    limited = [
        {"name": name, "credentials": [{"accessKey": name, "secretKey": _SECRET_KEY}], "actions": actions}
        for name, actions in {"reader": ["Read", "List"], "writer": ["Write"]}.items()
    ]
    public = {"name": "anonymous", "actions": ["Read:public", "List:public"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity, *limited, public]}))
    ports = [f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")]
    return [
        *("weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"),
        *("-master.volumeSizeLimitMB=256", "-volume.max=100", *ports),
        *("-s3", f"-s3.port={port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0", "-s3.config=s3.json"),
    ]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    folder, port = tmp_path_factory.mktemp("s3"), free_port()
    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": _ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": _SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
    }

    def bucket_is_made():
        try:
            return boto3.Session().client("s3").create_bucket(Bucket="tests")
        except (BotoCoreError, ClientError):
            assert server.poll() is None, (folder / "log").read_text()
            return False

    with (folder / "log").open("w") as log, mock.patch.dict(os.environ, environment):
        server = subprocess.Popen(
            _seaweedfs(folder, port) if HAS_SEAWEEDFS else moto, cwd=folder, stdout=log, stderr=log
        )
        try:
            wait_for(bucket_is_made)
            yield "s3://tests"
        finally:
            server.kill()
            server.wait()


@pytest.fixture
def s3_prefix(s3_server):
    return f"{s3_server}/{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def s3_scenes(s3_server, scenes):
    from data_connectors.storage import open_store

    source, target = open_store(scenes), open_store(f"{s3_server}/scenes")
    target.map(lambda key: target.write(key, source.read(key)), source.versions())
    return target.address
