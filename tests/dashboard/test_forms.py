import html
import re
import shlex

import pytest

from roadsight.access import listen, url_of
from roadsight.serving.running import running
from roadsight.studies.study import built_in_studies, load_study
from roadsight.studies.sweep import Sweep, load_sweep
from tests.dashboard.support import MARKUP, SWEEP_FIELDS, text_of
from tests.support import write_files


def shown(response, name):
    return html.unescape(re.search(f'<pre id="{name}">(.*?)</pre>', response.text, re.DOTALL)[1])


def test_the_forms_start_as_they_come_and_keep_each_built_in_study(start, browser, tmp_path):
    def started(path):
        page.goto(url_of(listener) + path)
        text, name = page.inner_text("#yaml"), page.input_value("[name=name]")
        page.get_by_role("button", name="Start the").click()
        page.wait_for_url(f"**/jobs/{name}", wait_until="commit")
        file = tmp_path / "runs" / name / "definition.yaml"
        assert file.read_text() == text
        return file

    page = browser.new_page()
    page.route("**/plotly.js", lambda route: route.abort())  # not needed here, and slow to load
    with listen("127.0.0.1", 0, None) as listener, running(start().app, listener):
        expected = Sweep(name="sweep-1", data="synthetic", baseline={"minutes": 1})
        assert load_sweep(started("/new/sweep"), {}, {}) == expected
        for name in built_in_studies():
            study, original = load_study(started(f"/new/ablation?study={name}"), {}, {}), load_study(name, {}, {})
            assert (study.changes, study.design, study.seeds) == (original.changes, original.design, original.seeds)
            assert original.baseline.items() <= study.baseline.items()
        page.close()


def test_the_preview_is_the_file_and_the_command(start, tmp_path):
    fields = SWEEP_FIELDS | {"name": "two words", "num_workers": "2", "batch": "8", "settings": "ema: false"}
    preview = start().post("/new/sweep/preview", data=fields)
    (tmp_path / "shown.yaml").write_text(shown(preview, "yaml"))
    assert load_sweep(tmp_path / "shown.yaml", {}, {}) == Sweep(
        name="two words",
        data="synthetic",
        baseline={"batch": 8, "steps": 10, "ema": False},
        space={"augment.zoom": {"low": 0.1, "high": 0.3}, "add": [None, "p2"]},
        stopping={"enabled": False},
    )
    expected = ["roadsight", "tune", "two words.yaml", "--out", f"{tmp_path}/runs/two words", "--num-workers", "2"]
    assert shlex.split(shown(preview, "command")) == expected


def test_rows_of_ones_own_carry_no_claim_of_the_paper(start):
    fields = {"name": "mine", "data": "synthetic", "study": "song", "seeds": "2", "design": "one-at-a-time"}
    fields |= {"cell0": ["", "calm"], "cell1": ["eiou", ""], "cell2": ["", "augment: {zoom: 0}"]}
    preview = start().post("/new/ablation/preview", data=fields)
    assert "6 runs in all" in preview.text
    assert "- {name: eiou, add: eiou}\n- name: calm\n  set:\n    augment: {zoom: 0}\n" in shown(preview, "yaml")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"name": "../beside"}, "name: String should match"),
        ({"name": "a; touch b"}, "name: String should match"),
        ({"name": "n" * 300}, "too long"),
        ({"data": ""}, "give the data"),
        ({"data": "ftp://127.0.0.1/set"}, "neither a local path nor an s3"),
        ({"length": "soon"}, "steps: expected a whole number"),
        ({"trials": "0"}, "trials: Input should be greater"),
        ({"gpus": "2", "num_workers": "1"}, "each worker takes one GPU"),
        ({"cell0": ["augment.zom"]}, "the nearest is 'zoom'"),
        ({"cell2": ["0.3"]}, "a range is 'low, high'"),
        ({"cell2": ["0.3, 0.1"]}, "low must be below high"),
        ({"cell0": ["add", "add"]}, "twice"),
        ({"settings": "a: &a [*a]"}, "holds itself"),
        ({"settings": "ema: " + "[" * 5000}, "over 200 brackets"),
        # Nothing that is typed names code.
        ({"settings": "blocks: mine.py"}, "unknown key 'blocks'"),
        ({"settings": "ema: !!python/name:os.getcwd"}, "not valid YAML"),
        ({"settings": "augment: {transforms: [os.getcwd]}"}, "neither in albumentations"),
        ({"settings": "augment: {transforms: [{name: Lambda, options: {image: os.getcwd}}]}"}, "Lambda can move"),
        ({"model": "yolov5n+timm:hf-hub:someone/model"}, "give a model's name in timm"),
    ],
)
def test_a_mistake_is_named_and_starts_nothing(start, jobs, tmp_path, fields, cause):
    client = start()
    assert cause in text_of(client.post("/new/sweep/preview", data=SWEEP_FIELDS | fields))
    refusal = client.post("/new/sweep", data=SWEEP_FIELDS | fields)
    assert (refusal.status_code, jobs.known, list(tmp_path.iterdir())) == (400, {}, [])
    assert cause in refusal.json()["detail"]


def test_a_study_is_never_read_from_a_typed_path(start, study):
    assert "unknown study" in start().get("/new/ablation", params={"study": str(study / "study.yaml")}).text


def test_an_oversize_form_is_refused(start):
    assert start().post("/new/sweep", data=SWEEP_FIELDS | {"settings": "#" * 100_000}).status_code == 400


def test_a_name_in_use_is_refused(start, jobs, tmp_path):
    write_files(tmp_path, {"runs/first/notes.txt": "mine"})
    assert "is in use" in start().post("/new/sweep", data=SWEEP_FIELDS).json()["detail"]
    assert not jobs.known


def test_data_is_checked_on_the_spot_and_at_the_start(start, jobs, scenes, tmp_path):
    client = start()
    assert "50 images" in text_of(client.post("/new/data", data={"data": str(scenes)}))
    absent = client.post("/new/data", data={"data": f"{tmp_path}/{MARKUP}"})
    assert f"{MARKUP} does not exist" in text_of(absent)
    refusal = client.post("/new/sweep", data=SWEEP_FIELDS | {"data": str(scenes), "classes": "tram"})
    assert "has no class 'tram'" in refusal.json()["detail"]
    assert not jobs.known
