import http.client
import ipaddress
import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
import pytest
import requests

from data_connectors.storage import open_store
from roadsight.cluster.http import MAX_BODY_BYTES
from roadsight.cluster.serving import serving
from roadsight.errors import RoadsightError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(trained):
    with serving(open_store(trained.model)) as address:
        yield address


def test_served_boxes_equal_those_of_predict(url, trained, scenes, cli, tmp_path):
    cli("predict", trained.model, scenes / "images/val", "--out", tmp_path / "found.jsonl", "--min-score", 0.1)
    expected = [json.loads(line) for line in (tmp_path / "found.jsonl").read_text().splitlines()]

    def send(row):
        body = (scenes / "images/val" / row["image"]).read_bytes()
        return requests.post(url, body, params={"min_score": 0.1, "image": row["image"]}, timeout=30).json()

    with ThreadPoolExecutor(4) as clients:
        assert list(clients.map(send, expected)) == expected
    assert sum(len(row["detections"]) for row in expected) > 20


@pytest.mark.parametrize(
    ("model", "query", "body", "status", "cause"),
    [
        ("default", "", b"", 400, "empty"),
        ("default", "", b"text", 400, "not an image"),
        ("default", "?min_score=2", b"text", 422, "min_score"),
        ("other", "", b"text", 404, "no model is called 'other'"),
    ],
)
def test_bad_requests_name_their_cause(url, model, query, body, status, cause):
    answer = requests.post(url.replace("default", model) + query, body, timeout=30)
    assert answer.status_code == status
    assert cause in answer.text


def test_an_oversized_body_is_refused_before_it_is_sent(url):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("POST", urlsplit(url).path, b"x", {"Content-Length": str(MAX_BODY_BYTES + 1)})
    assert connection.getresponse().status == 413


def test_everything_listens_on_loopback(url):
    processes = {process.pid for process in (psutil.Process(), *psutil.Process().children(recursive=True))}
    listeners = [item.laddr for item in psutil.net_connections() if item.pid in processes and item.status == "LISTEN"]
    assert urlsplit(url).port in [port for _, port in listeners]
    assert [item for item in listeners if not ipaddress.ip_address(item.ip.removeprefix("::ffff:")).is_loopback] == []


def test_a_taken_port_is_refused(url, trained):
    with (
        pytest.raises(RoadsightError, match="cannot listen on port"),
        serving(open_store(trained.model), urlsplit(url).port),
    ):
        pass
