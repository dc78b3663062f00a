import json
from pathlib import Path

import pytest
import yaml

import roadsight
from roadsight.studies.study import load_study
from tests.support import TINY

MARKUP = "<script>alert(1)</script>|x"


def study_file(folder, **content):
    (folder / "study.yaml").write_text(yaml.safe_dump({"baseline": TINY, "changes": ["p2"], "seeds": [0], **content}))
    return folder / "study.yaml"


def test_a_study_finds_a_planted_harm_and_keeps_the_winner(scenes, tmp_path):
    harm = {"name": MARKUP, "set": {"optimizer": {"learning_rate": 1e-7}}}
    study = study_file(tmp_path, baseline={"steps": 80, "window": 96, "batch": 8}, changes=[harm], seeds=[0, 1])
    result = roadsight.ablate(study, data=scenes, out=tmp_path / "out", use_ray=False)

    baseline, harmed = result.rows
    assert result.winner == "baseline"
    assert baseline.mean() > harmed.mean()
    assert baseline.runs[0].scores != baseline.runs[1].scores
    assert max(baseline.figures("AP")) == roadsight.evaluate(result.model, scenes).AP

    page, table = Path(result.report).read_text(), (tmp_path / "out/table.md").read_text()
    assert "&lt;script&gt;" in page
    assert r"\<script\>alert(1)\</script\>\|x" in table
    for text in (page, table):
        assert "<script>" not in text
        assert "synthetic" in text
        assert f"{baseline.mean():.3f}" in text


def test_rows_get_equal_steps_when_the_length_is_in_minutes(cli, scenes, tmp_path):
    arguments = (
        "ablate",
        study_file(tmp_path),
        "--data",
        scenes,
        "--out",
        tmp_path,
        "--minutes",
        0.02,
        "--no-ray",
        "--json",
    )
    first = json.loads(cli(*arguments))
    assert len({run["steps"] for row in first["rows"] for run in row["runs"]}) == 1
    assert [row["model"] for row in first["rows"]] == ["yolov5n", "yolov5n+p2"]
    assert json.loads(cli(*arguments)) == first


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"changes": ["p9"]}, "unknown model change 'p9'"),
        ({"changes": ["p2", "p2"]}, "row name 'p2' is used twice"),
        ({"changes": [{"name": "nothing"}]}, "same as the baseline"),
        ({"changes": [{"name": "longer", "set": {"steps": 9}}]}, "all rows share their steps"),
        ({"changes": [{"name": "typo", "set": {"bacth": 9}}]}, "row 'typo': unknown key 'bacth'"),
        ({"sedes": [1]}, "the nearest is 'seeds'"),
    ],
)
def test_bad_studies_are_refused_before_any_work(tmp_path, content, cause):
    with pytest.raises(roadsight.USER_ERRORS, match=cause):
        roadsight.ablate(study_file(tmp_path, **content), data="synthetic", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_the_example_study_is_valid():
    assert len(load_study(Path(__file__).parents[2] / "jobs/study.example.yaml", {}, {}).rows()) == 5
