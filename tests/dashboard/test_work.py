"""What the dashboard makes of the files in a run store."""

import json
import shutil
import time

import pytest

from data_connectors.storage import open_store
from roadsight.cluster.jobs import JobState
from roadsight.dashboard import job
from roadsight.dashboard.launch import Launch
from roadsight.errors import USER_ERRORS
from roadsight.studies.results import StudyPlan
from roadsight.studies.study import load_study
from roadsight.studies.sweep import Sweep
from roadsight.studies.sweep_state import SweepResult, Trial
from roadsight.training.heartbeat import beating
from roadsight.training.run import Progress
from tests.dashboard.support import MARKUP, SWEEP_FIELDS, text_of, work_of


def run_of(study, row):
    return study / "runs" / StudyPlan.load(open_store(study)).runs[row][0]


def test_work_from_the_command_line_shows(start, study, tmp_path):
    shutil.copytree(run_of(study, "baseline"), tmp_path / "runs/plain/runs" / run_of(study, "baseline").name)
    client = start()
    overview = text_of(client.get("/"))
    assert "team/study synthetic ablation finished 3 of 3" in overview
    assert "plain synthetic training finished 1 of 1" in overview
    page = text_of(client.get("/jobs/team/study"))
    assert "diverges, seed 0 failed" in page
    assert json.loads((run_of(study, "diverges") / "failure.json").read_text())["cause"] in page
    assert client.get("/runs").text.count('type="checkbox"') == 4
    assert client.get("/runs?search=study+diverges").text.count('type="checkbox"') == 1


def test_a_store_on_s3_or_one_that_is_a_jobs_own_folder(start, study, s3_prefix):
    here, there = open_store(study), open_store(s3_prefix)
    for key in here.versions():
        if key.endswith(".json"):
            there.write(key, here.read(key))
    for store in (here, there):
        assert "Runs done 3 of 3" in text_of(start(store.address).get("/jobs/"))


def test_comparing_gives_only_the_settings_that_differ(start, study):
    keys = [f"team/study/runs/{run_of(study, row).name}" for row in ("baseline", MARKUP)]
    page = text_of(start().get("/compare", params={"run": keys}))
    differing = page.partition("Settings that differ")[2].partition("Validation AP")[0]
    assert differing == f" baseline, seed 0 synthetic {MARKUP}, seed 0 synthetic augment.zoom 0.2 0.4 "


def test_a_damaged_file_is_named_and_hides_nothing_else(start, study):
    (run_of(study, "baseline") / "result.json").write_text("{")
    page = text_of(start().get("/jobs/team/study"))
    assert "result.json: not valid JSON" in page
    assert f"{MARKUP}, seed 0 finished" in page


def test_time_left_allows_for_pruning_and_follows_the_clock(start, study, tmp_path, monkeypatch):
    out, run = open_store(tmp_path / "runs/sweep"), "0" * 16
    sweep, data = Sweep(name="sweep", trials=3), StudyPlan.load(open_store(study)).data
    trials = [Trial(number=0, params={}, run=run, scores=[0.1])]
    SweepResult(key="k", sweep=sweep, data=data, rungs=(100, 200, 400), time=time.time(), trials=trials).save(out)
    Progress(step=150, steps=400, loss=1, seconds_left=25, time=time.time(), history=()).save(out.child(f"runs/{run}"))
    # At 10 steps a second, with one in two going on: 50 + 200/2 for this trial, and 100 + 100/2 + 200/4 for two more.
    run_index = start().app.state.sources.run_index
    assert run_index.fresh_view().seconds_left == {"sweep": pytest.approx(55)}

    later = time.time() + 100  # in which it takes 50 steps, whatever pace the run reports
    monkeypatch.setattr(time, "time", lambda: later)
    Progress(step=200, steps=400, loss=1, seconds_left=20, time=later, history=()).save(out.child(f"runs/{run}"))
    assert run_index.fresh_view().seconds_left == {"sweep": pytest.approx((200 + 400) / 0.5, rel=0.1)}


def test_silent_work_can_be_resumed_and_busy_work_cannot(start, study, jobs, monkeypatch):
    (study / "study.json").unlink()
    (run_of(study, MARKUP) / "result.json").unlink()
    client, plan, later = start(), StudyPlan.load(open_store(study)), time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: plan.started)
    assert "still running" in client.post("/resume/team/study").json()["detail"]
    assert "not running as a job" in client.post("/stop/team/study").json()["detail"]
    monkeypatch.setattr(time, "time", lambda: later)
    assert work_of(client, "team/study").state == "interrupted"
    with beating(open_store(study)):
        assert "still running" in client.post("/resume/team/study").json()["detail"]
    assert "starting" in text_of(client.post("/resume/team/study"))
    assert load_study(study / "definition.yaml", {}, {}) == plan.study
    assert client.post("/resume/team/study").status_code == 400
    assert len(jobs.known) == 1


def test_a_stop_and_a_failure_outlive_the_cluster(start, jobs, tmp_path, monkeypatch):
    client = start()
    client.post("/new/sweep", data=SWEEP_FIELDS)
    client.post("/stop/first")
    jobs.known.clear()
    assert work_of(start(), "first").state == "stopped"

    client.post("/resume/first")
    (tmp_path / "runs/first/definition.yaml").write_text(f"data: {tmp_path}/gone")
    monkeypatch.setattr(job, "own_argument", lambda: tmp_path / "runs/first")
    with pytest.raises(USER_ERRORS):
        job.main()
    jobs.known.clear()
    assert f"This sweep failed. {tmp_path}/gone does not exist" in text_of(start().get("/jobs/first"))


def test_a_job_that_could_not_start_shows_rays_account(start, jobs, tmp_path):
    start().post("/new/sweep", data=SWEEP_FIELDS)
    name = Launch.load(open_store(tmp_path / "runs/first")).job
    jobs.known[name] = JobState("FAILED", "No module named roadsight", time.time())
    assert "No module named roadsight" in start().get("/jobs/first").text


def test_promoting_and_rolling_back(start, study):
    client = start()
    for row in ("baseline", MARKUP):
        page = client.post("/promote", data={"run": f"team/study/runs/{run_of(study, row).name}", "name": "cars"})
    assert "v2 live" in text_of(page)
    assert "v1 live" in text_of(client.post("/models/cars/rollback", data={"alias": "live"}))
    assert "v2 staging" in text_of(client.post("/models/cars/alias", data={"version": 2, "alias": "staging"}))
    assert "had none before" in client.post("/models/cars/rollback", data={"alias": "live"}).json()["detail"]
    assert "not an image" in client.post("/models/cars/detect?version=1", content=b"text").json()["detail"]
    assert client.post("/promote", data={"run": "../elsewhere", "name": "cars"}).status_code == 404
