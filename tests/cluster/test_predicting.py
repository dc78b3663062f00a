import shutil

import pytest

import roadsight

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def test_ray_data_writes_what_one_process_writes(trained, scenes, tmp_path):
    images = shutil.copytree(scenes / "images/val", tmp_path / "images")
    (images / "broken.jpg").write_text("not a picture")
    here, on_ray = (
        roadsight.predict(
            trained.model, images, out=tmp_path / f"{n}.jsonl", annotated=tmp_path / str(n), num_workers=n
        )
        for n in (None, 2)
    )
    assert here[:3] == on_ray[:3]
    assert (on_ray.images, len(on_ray.unreadable)) == (10, 1)
    assert (tmp_path / "2.jsonl").read_text() == (tmp_path / "None.jsonl").read_text()
    assert len(list((tmp_path / "2").iterdir())) == 10


def test_more_workers_than_cores_are_refused(trained, scenes, tmp_path):
    with pytest.raises(roadsight.RoadsightError, match="9999 workers need as many CPUs"):
        roadsight.predict(trained.model, scenes / "images/val", out=tmp_path / "found.jsonl", num_workers=9999)
    assert not list(tmp_path.iterdir())
