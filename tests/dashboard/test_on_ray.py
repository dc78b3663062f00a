"""`roadsight dashboard` on the cluster that it starts for itself, driven in Chromium. The tests share one sweep."""

import json
import os
import re
import secrets
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil
import pytest
import requests
from playwright.sync_api import expect

import roadsight
from roadsight.access import is_loopback

pytestmark = pytest.mark.slow

NAME, TRIALS = "first sweep", 3
PATIENCE_MS = 400_000


class Dashboard(NamedTuple):
    url: str
    folder: Path
    process: subprocess.Popen
    token: str

    @property
    def ray_headers(self):
        return {"Authorization": f"Bearer {self.token}"}

    def sweep_state(self):
        return json.loads((self.folder / "runs" / NAME / "sweep.json").read_text())


@contextmanager
def serving(folder, token, *options):
    line = [sys.executable, "-m", "roadsight", "dashboard", "--port", "0", *options]
    environment = os.environ | {"HOME": str(folder), "RAY_AUTH_TOKEN": token}
    with subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline())[0]
            yield Dashboard(url, folder, process, token)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dashboard")
    with serving(folder, secrets.token_hex()) as started:
        yield started


@pytest.fixture(scope="module")
def page(browser, dashboard, scenes):
    """On the page of a sweep that was started from the form, once a trial has a score."""
    page = browser.new_page()
    page.set_default_timeout(PATIENCE_MS)
    expect.set_options(timeout=PATIENCE_MS)
    page.goto(dashboard.url)
    page.get_by_role("link", name="Start a sweep").click()
    page.get_by_text("Sizes, hardware").click()
    for name, value in {
        "data": scenes,
        "name": NAME,
        "length": 80,
        "trials": TRIALS,
        "window": 64,
        "batch": 4,
    }.items():
        page.fill(f"[name={name}]", str(value))
    page.select_option("[name=unit]", "steps")
    page.uncheck("[name=stopping]")
    expect(page.locator("#checked")).to_contain_text("50 images")
    expect(page.locator("#yaml")).to_contain_text("steps: 80")
    page.get_by_role("button", name="Start the sweep").click()

    expect(page.locator("h1 .badge")).to_have_text("starting")
    page.locator("#chart-1 .point, h1 .failed").first.wait_for()
    assert page.inner_text("h1 .badge") == "running", page.inner_text("#notices")
    yield page
    expect.set_options(timeout=None)


def ray_url(page):
    return page.get_by_role("link", name="Ray cluster").get_attribute("href").partition("/#")[0]


def test_a_stopped_sweep_resumes_where_it_was(page, dashboard):
    page.get_by_role("button", name="Stop").click()
    expect(page.locator("h1 .badge")).to_have_text(re.compile("stopped|failed|finished"))
    stopped = dashboard.sweep_state()
    assert (page.inner_text("h1 .badge"), stopped["model"]) == ("stopped", None)

    page.get_by_role("button", name="Resume").click()
    expect(page.locator("h1 .badge")).to_have_text(re.compile("failed|finished"))
    assert page.inner_text("h1 .badge") == "finished", page.inner_text("#notices")
    finished = dashboard.sweep_state()
    assert finished["key"] == stopped["key"]
    for before, after in zip(stopped["trials"], finished["trials"], strict=False):
        assert (after["run"], after["scores"][: len(before["scores"])]) == (before["run"], before["scores"])
    jobs = requests.get(f"{ray_url(page)}/api/jobs/", headers=dashboard.ray_headers, timeout=60).json()
    assert sorted(job["status"] for job in jobs if job["submission_id"]) == ["STOPPED", "SUCCEEDED"]
    assert not any(NAME in job["entrypoint"] for job in jobs)


def test_trials_advance_and_the_promoted_best_finds_boxes(page, dashboard, scenes):
    expect(page.locator("h1 .badge")).to_have_text(re.compile("failed|finished"))
    assert page.locator("#entries .badge").all_inner_texts() == ["finished"] * TRIALS
    expect(page.locator("#chart-3 .trace")).to_have_count(TRIALS)
    best = max(dashboard.sweep_state()["trials"], key=lambda trial: trial["scores"][-1])
    assert f"{best['scores'][-1]:.3f}" in page.inner_text("#tiles")
    address, _, job = page.get_by_role("link", name="Logs in Ray").get_attribute("href").partition("/#/jobs/")
    assert "Trial 2 finished" in requests.get(f"{address}/api/jobs/{job}/logs", headers=dashboard.ray_headers).text

    page.get_by_role("link", name="Report").click()
    expect(page.frame_locator("iframe").locator(".chart .main-svg").first).to_be_visible()

    page.get_by_label("Name in the registry").fill("cars")
    page.get_by_role("button", name="Promote the best").click()
    expect(page.locator("#versions")).to_contain_text(best["run"])
    image = scenes / "images/val/scene_00004.jpg"
    page.set_input_files("#image", image)
    page.locator("#picture image").wait_for()
    model = roadsight.load(dashboard.folder / "runs" / NAME / "model", backend="torch")
    expected = model.predict(image, 0.01)["detections"]
    page.fill("#score", "0.01")
    assert page.locator("#picture rect").count() == len(expected) > 0
    assert float(page.locator("#picture rect").first.get_attribute("x")) == pytest.approx(expected[0]["box"][0], abs=1)
    page.fill("#score", "1")
    assert page.locator("#picture rect").count() == sum(item["score"] >= 1 for item in expected) < len(expected)


def test_another_dashboard_joins_by_url_and_sees_the_jobs(page, dashboard):
    with serving(dashboard.folder, dashboard.token, "--address", ray_url(page)) as other:
        assert "Logs in Ray" in requests.get(f"{other.url}/jobs/{NAME}", timeout=60).text


def test_the_cluster_keeps_to_loopback_and_reports_no_usage(page, dashboard):
    def status(path, headers):
        return requests.get(ray_url(page) + path, headers=headers, timeout=60).status_code

    assert status("/api/jobs/", {}) == 401
    assert status("/api/jobs/", dashboard.ray_headers) == 200
    usage = requests.get(f"{ray_url(page)}/usage_stats_enabled", headers=dashboard.ray_headers, timeout=60).json()
    assert usage["data"]["usageStatsEnabled"] is False
    ours = psutil.Process(dashboard.process.pid)
    family = {process.pid for process in (ours, *ours.children(recursive=True))}
    hosts = [item.laddr.ip for item in psutil.net_connections() if item.pid in family and item.status == "LISTEN"]
    assert len(hosts) > 2
    assert all(map(is_loopback, hosts))
