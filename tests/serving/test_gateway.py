"""The gateway on a real socket, in front of replicas that repeat what they were given."""

import asyncio
import io
import shutil
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import requests
from PIL import Image

from roadsight.access import listen, url_of
from roadsight.inference.prediction import Filters
from roadsight.serving import uploads
from roadsight.serving.gateway import create_app
from roadsight.serving.messages import Answer, ServedModel
from roadsight.serving.running import running
from tests.support import wait_for

MAX_REQUESTS = 3


def png(width=8, height=8):
    """An 8x8 image whose header claims the given size."""
    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    content = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


class Echo:
    def __init__(self):
        self.jobs, self.served, self.open = [], [], threading.Event()
        self.open.set()

    async def detect(self, job):
        self.jobs.append(job)
        await asyncio.to_thread(self.open.wait)
        return Answer(b"{}", 1, 1)

    async def models(self):
        return self.served


@pytest.fixture(scope="module")
def gateway():
    echo = Echo()
    with listen("127.0.0.1", 0, None) as listener, running(create_app(echo, MAX_REQUESTS, None), listener):
        yield url_of(listener), echo


@pytest.fixture
def url(gateway):
    return f"{gateway[0]}/v1/models/cars/detect"


@pytest.fixture
def echo(gateway):
    gateway[1].jobs, gateway[1].served = [], []
    yield gateway[1]
    gateway[1].open.set()


def test_filters_reach_the_replica(url, echo):
    requests.post(f"{url}?min_score=0.5&iou=0.2&classes=a,b&classes=c".replace("cars", "cars@3"), png())
    (job,) = echo.jobs
    assert (job.model, job.content, job.filters) == (("cars", 3), png(), Filters(0.5, 0.2, ("a", "b", "c")))


@pytest.mark.parametrize(
    ("request_", "status", "cause"),
    [
        ({"data": b""}, 400, "empty"),
        ({"files": {"file": b""}}, 400, "empty"),
        ({"data": b"text"}, 400, "not an image"),
        ({"data": png()[:20]}, 400, "image"),
        ({"json": {"url": "http://127.0.0.1:9/a.jpg"}}, 400, "not an image"),
        ({"data": png(10_000, 10_000)}, 413, "80,000,000 pixels"),
        ({"files": {"a": png(), "b": png()}}, 400, "one file"),
        ({"files": {"a": png()}, "data": {"min_score": 1}}, 400, "filters go in the query"),
        ({"data": b"text", "headers": {"Content-Type": "multipart/form-data"}}, 400, "boundary"),
        ({"data": b"text", "headers": {"Content-Type": "multipart/form-data; boundary=a"}}, 400, "multipart"),
        ({"data": png(), "params": {"url": "http://127.0.0.1:9/a.jpg"}}, 422, "unknown parameter 'url'"),
        ({"data": png(), "params": {"min_score": 2}}, 422, "min_score"),
        ({"data": png(), "params": {"iou": "nan"}}, 422, "iou"),
    ],
)
def test_a_bad_request_is_named_and_reaches_no_replica(url, echo, request_, status, cause):
    answer = requests.post(url, **request_)
    assert (answer.status_code, echo.jobs) == (status, [])
    assert cause in answer.json()["detail"]


@pytest.mark.parametrize("name", ["..", "%2e%2e", "..%2f..%2fmodel", "%2ftmp%2fmodel", "..%5cmodel", "a@..", "a%00"])
def test_a_name_cannot_lead_outside_the_registry(url, echo, name):
    connection = HTTPConnection(urlsplit(url).netloc)  # which, unlike requests, sends a path as it is
    connection.request("POST", f"/v1/models/{name}/detect", png())
    assert (connection.getresponse().status, echo.jobs) == (404, [])


def test_a_body_of_unstated_length_is_limited_too(url, echo, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_BODY_BYTES", 1 << 20)
    assert requests.post(url, (bytes(1 << 16) for _ in range(17))).status_code == 413


def test_a_stalled_upload_times_out(url, monkeypatch):
    monkeypatch.setattr(uploads, "UPLOAD_SECONDS", 0.1)
    connection = HTTPConnection(urlsplit(url).netloc)
    connection.request("POST", urlsplit(url).path, b"x", {"Content-Length": "2"})
    assert connection.getresponse().status == 408


@pytest.mark.parametrize(("held_bytes", "admitted"), [(1 << 20, MAX_REQUESTS), (2 * len(png()), 2)])
def test_past_a_limit_the_answer_is_503_until_there_is_room(url, echo, monkeypatch, held_bytes, admitted):
    monkeypatch.setattr(uploads, "MAX_HELD_BYTES", held_bytes)
    echo.open.clear()
    with ThreadPoolExecutor(admitted) as clients:
        waiting = [clients.submit(requests.post, url, png(), timeout=30) for _ in range(admitted)]
        wait_for(lambda: len(echo.jobs) == admitted, 20)
        refused = requests.post(url, png(), timeout=30)
        echo.open.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert all(answer.result().ok for answer in waiting)
    assert requests.post(url, png()).ok


def test_it_is_not_ready_while_every_model_is_broken(gateway, echo):
    echo.served = [ServedModel(name="a", aliases={"live": 1}, fault="damaged")]
    assert requests.get(f"{gateway[0]}/readyz").status_code == 503
    assert 'roadsight_model_fault{model="a"} 1.0' in requests.get(f"{gateway[0]}/metrics").text
    echo.served.append(ServedModel(name="b", aliases={"live": 1}, version=1))
    assert requests.get(f"{gateway[0]}/readyz").ok


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_docs_page_sends_an_image_and_loads_nothing_from_elsewhere(gateway, echo):
    from playwright.sync_api import sync_playwright

    asked = []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route("**", lambda route: route.continue_() if route.request.url.startswith(gateway[0]) else route.abort())
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{gateway[0]}/docs")
        page.get_by_text("/v1/models/{name}/detect").click()
        page.get_by_role("button", name="Try it out").click()
        page.get_by_placeholder("name", exact=True).fill("cars")
        page.locator("input[type=file]").set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": png()})
        with page.expect_response("**/detect*") as answer:
            page.get_by_role("button", name="Execute").click()
        assert answer.value.status == 200
    assert [job.name for job in echo.jobs] == ["a.png"]
    assert [url for url in asked if not url.startswith(gateway[0])] == []
