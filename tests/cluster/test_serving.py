"""One server for the whole file, with a token, on a registry that the tests add to."""

import http.client
import json
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from prometheus_client.parser import text_string_to_metric_families

import roadsight
from data_connectors.images import decode, encode_jpeg
from roadsight.access import TOKEN_VARIABLE, is_loopback
from roadsight.inference.detections import Detections
from roadsight.reports.drawing import annotate
from roadsight.serving.uploads import MAX_BODY_BYTES
from tests.inference.support import untrained
from tests.support import wait_for

pytestmark = pytest.mark.slow

TOKEN = "0123456789abcdef"
SIGNED = {"Authorization": f"Bearer {TOKEN}"}
MAX_REQUESTS = 16


@pytest.fixture(scope="module")
def registry(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    roadsight.promote(trained.model, registry=folder)
    return folder


@pytest.fixture(scope="module")
def server(registry):
    with (
        mock.patch.dict(os.environ, {TOKEN_VARIABLE: TOKEN}),
        roadsight.serve(registry=registry, cpus=1, max_replicas=1, max_requests=MAX_REQUESTS) as server,
    ):
        yield server


@pytest.fixture(scope="module")
def predictor(trained):
    return roadsight.load(trained.model)


@pytest.fixture(scope="module")
def images(scenes):
    return [path.read_bytes() for path in sorted((scenes / "images/val").iterdir())]


def detect(server, body, name="default", **query):
    return requests.post(server.detect_url(name), body, params=query, headers=SIGNED, timeout=120)


def get(server, path):
    return requests.get(server.url + path, headers=SIGNED, timeout=30)


def metric(server, name, **labels):
    samples = (
        sample for family in text_string_to_metric_families(get(server, "/metrics").text) for sample in family.samples
    )
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def renamed(model, folder, prefix):
    """The same network with other class names, so that its answers can be told apart."""
    card = Path(shutil.copytree(model, folder), "model.json")
    content = json.loads(card.read_text())
    content["blueprint"]["classes"] = [prefix + name for name in content["blueprint"]["classes"]]
    card.write_text(json.dumps(content))
    return folder


@contextmanager
def traffic(send):
    """Gives the answers so far, while `send` is called again and again."""
    answers, stop = [], threading.Event()

    def keep_sending():
        while not stop.wait(0.05):
            answers.append(send())

    with ThreadPoolExecutor(1) as thread:
        sender = thread.submit(keep_sending)
        try:
            yield answers
        finally:
            stop.set()
        sender.result()


def test_batched_requests_get_their_own_boxes_or_their_own_errors(server, predictor, images):
    filters = [{}, {"min_score": 0.05}, {"min_score": 0.05, "iou": 0.1}, {"classes": predictor.classes[:1]}]
    good = [(image, query) for image in images for query in filters]
    cut_short = (images[0][: len(images[0]) // 2], {})  # its header is whole, so only a replica can tell
    with ThreadPoolExecutor(MAX_REQUESTS) as clients:
        mixed = [item for request in good for item in (request, cut_short)]
        answers = list(clients.map(lambda request: detect(server, request[0], **request[1]), mixed))
    expected = [predictor.predict(image, **query) for image, query in good]
    assert [answer.json() for answer in answers[::2]] == expected
    assert len({sum(len(row["detections"]) for row in expected[place::4]) for place in range(4)}) == 4
    assert {(answer.status_code, answer.json()["detail"][:13]) for answer in answers[1::2]} == {(400, "damaged image")}
    assert metric(server, "roadsight_batch_size_sum") > metric(server, "roadsight_batch_size_count")


@pytest.mark.parametrize("name", ["roadsight-n", "faster-rcnn-zf"])
def test_a_model_of_another_kind_is_served_as_soon_as_it_is_promoted(server, registry, images, name, tmp_path):
    roadsight.promote(untrained(name, tmp_path), "others", alias=name, registry=registry)
    expected = roadsight.load(tmp_path).predict(images[0], 0.001)
    assert expected["detections"]
    assert detect(server, images[0], f"others@{name}", min_score=0.001).json() == expected


def test_an_upload_and_an_annotated_picture(server, predictor, images):
    expected = predictor.predict(images[0], name="路 1.jpg")
    assert (
        requests.post(server.detect_url(), files={"file": ("路 1.jpg", images[0])}, headers=SIGNED).json() == expected
    )
    picture = detect(server, images[0], annotate=True)
    assert picture.headers["Content-Type"] == "image/jpeg"
    assert picture.content == encode_jpeg(annotate(decode(images[0]), Detections.from_dict(expected)))


@pytest.mark.parametrize(
    ("name", "query", "status", "cause"),
    [
        ("default", {"classes": "tram"}, 422, "no class 'tram'"),
        ("vans", {}, 404, "no model is called 'vans'"),
        ("default@9", {}, 404, "no version 9"),
    ],
)
def test_a_replica_names_what_it_lacks(server, images, name, query, status, cause):
    answer = detect(server, images[0], name, **query)
    assert answer.status_code == status
    assert cause in answer.json()["detail"]


def test_an_oversized_body_is_refused_before_it_is_sent(server):
    url = urlsplit(server.detect_url())
    connection = http.client.HTTPConnection(url.netloc, timeout=30)
    connection.request("POST", url.path, b"x", {"Content-Length": str(MAX_BODY_BYTES + 1), **SIGNED})
    assert connection.getresponse().status == 413


def test_everything_listens_on_loopback_and_no_route_answers_without_the_token(server):
    processes = {process.pid for process in (psutil.Process(), *psutil.Process().children(recursive=True))}
    listeners = [item.laddr for item in psutil.net_connections() if item.pid in processes and item.status == "LISTEN"]
    assert urlsplit(server.url).port in [port for _, port in listeners]
    assert [item for item in listeners if not is_loopback(item.ip)] == []
    for path in ("/v1/models", "/healthz", "/readyz", "/metrics", "/docs", "/openapi.json"):
        assert (requests.get(server.url + path).status_code, get(server, path).status_code) == (401, 200)
    assert requests.get(f"{server.url}/-/routes").status_code == 401


def test_a_promotion_and_a_rollback_fail_no_request(server, registry, trained, images, tmp_path):
    def version_of(answer):
        (version,) = {item["label"][0] for item in answer.json()["detections"]}
        assert answer.headers["Roadsight-Version"] == version
        return version

    roadsight.promote(renamed(trained.model, tmp_path / "1", "1"), "cars", registry=registry)
    with traffic(lambda: detect(server, images[0], "cars")) as answers:
        wait_for(lambda: answers)
        roadsight.promote(renamed(trained.model, tmp_path / "2", "2"), "cars", registry=registry)
        wait_for(lambda: version_of(answers[-1]) == "2")
        assert metric(server, "roadsight_model_version", model="cars") == 2
        assert version_of(detect(server, images[0], "cars@1")) == "1"
        roadsight.rollback("cars", registry=registry)
        wait_for(lambda: version_of(answers[-1]) == "1")
    assert set(map(version_of, answers)) == {"1", "2"}
    served = {model["name"]: model["version"] for model in get(server, "/v1/models").json()}
    assert (served["cars"], served["default"]) == (1, 1)


def test_a_killed_replica_comes_back(server, predictor, images):
    def replicas():
        children = psutil.Process().children(recursive=True)
        return [child for child in children if child.status() != "zombie" and "detector" in " ".join(child.cmdline())]

    (victim,) = replicas()
    with traffic(lambda: detect(server, images[0])) as answers:
        wait_for(lambda: answers)
        victim.send_signal(signal.SIGKILL)
        wait_for(lambda: get(server, "/readyz").status_code == 503)
        assert get(server, "/healthz").ok
        wait_for(lambda: get(server, "/readyz").ok)
    assert [replica.pid != victim.pid for replica in replicas()] == [True]
    expected = predictor.predict(images[0])
    assert detect(server, images[0]).json() == expected
    assert all(answer.headers.get("Retry-After") or answer.json() == expected for answer in answers)
