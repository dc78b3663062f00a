import json
import resource
import shutil

import cv2
import numpy as np
import pytest

import roadsight
from data_connectors.errors import StorageError
from data_connectors.images import decode
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from data_connectors.video import VideoReader
from data_connectors.writers import write_dataset
from roadsight.cli.main import main
from tests.inference.support import rows, share_with_twins


def lines(content):
    return [json.loads(line) for line in content.splitlines()]


@pytest.fixture
def video(pictures, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "road.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 10, (160, 160))
    for picture in pictures[:20]:
        writer.write(picture[..., ::-1].copy())
    writer.release()
    return tmp_path / "road.avi"


def test_coco_results_score_as_evaluate_does(cli, trained, scenes, tmp_path):
    write_dataset(open_dataset(scenes), "coco", open_store(tmp_path / "coco"))
    (truth,) = (tmp_path / "coco").rglob("*val*.json")
    command = ["predict", trained.model, scenes / "images/val", "--out", tmp_path / "found.json", "--min-score", 0.001]
    cli(*command)
    assert json.loads((tmp_path / "found.json").read_text())[0]["image_id"] == "scene_00004.jpg"
    cli(*command, "--coco-ids", truth)
    scored = json.loads(cli("score", truth, tmp_path / "found.json", "--json"))
    assert scored["AP"] == pytest.approx(roadsight.evaluate(trained.model, scenes).AP, abs=1e-3)


def test_a_lone_image_waits_for_no_conversion(cli, trained, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("ROADSIGHT_CACHE", str(tmp_path / "cache"))
    cli("predict", trained.model, scenes / "images/val/scene_00004.jpg", "--out", tmp_path / "found.jsonl")
    (found,) = lines((tmp_path / "found.jsonl").read_bytes())
    assert found["detections"]
    assert not (tmp_path / "cache").exists()


def test_from_s3_to_s3_with_pictures(cli, trained, scenes, s3_prefix):
    store, file = open_store(s3_prefix), (scenes / "images/val/scene_00004.jpg").read_bytes()
    for key in ("in/a.jpg", "in/day/路.png"):
        store.write(key, file)
    places = ["--out", store.locate("found.jsonl"), "--annotated", store.locate("drawn")]
    summary = json.loads(cli("predict", trained.model, store.locate("in"), *places, "--classes", "car", "--json"))
    expected = roadsight.load(trained.model).predict(file, classes=["car"])
    assert lines(store.read("found.jsonl")) == [expected | {"image": name} for name in ("a.jpg", "day/路.png")]
    assert (summary["images"], summary["detections"]) == (2, 2 * len(expected["detections"]))
    assert sorted(store.child("drawn").versions()) == ["a.jpg", "day/路.png.jpg"]
    drawn = decode(store.read("drawn/a.jpg"))
    x1, y1, _, y2 = (np.array(expected["detections"][0]["box"]) * len(drawn) / 160).astype(int)
    assert np.abs(drawn[(y1 + y2) // 2, x1 + 1].astype(int) - (0x00, 0x72, 0xB2)).max() < 70


def test_a_video_gives_timed_frames_and_an_annotated_video(trained, pictures, video, tmp_path):
    progress = []
    options = {"every": 3, "min_score": 0.3, "on_progress": lambda done, total, rate: progress.append((done, total))}
    roadsight.predict(trained.model, video, out=tmp_path / "found.jsonl", annotated=tmp_path / "drawn.mp4", **options)
    found = lines((tmp_path / "found.jsonl").read_bytes())
    assert [(row["image"], row["frame"], row["seconds"]) for row in found] == [
        ("road.avi", number, number / 10) for number in range(0, 20, 3)
    ]
    expected = roadsight.load(trained.model).predict_many(pictures[:20:3], 0.3)
    assert share_with_twins(*(np.vstack([*map(rows, side)]) for side in (found, expected)), 3, 0.3) > 0.8
    assert progress == [(done, 7) for done in range(1, 8)]
    drawn = VideoReader(tmp_path / "drawn.mp4")
    assert (len(list(drawn.frames())), drawn.rate) == (7, pytest.approx(10 / 3, abs=0.01))


def test_a_video_that_breaks_off_keeps_its_frames(trained, video, tmp_path):
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    with pytest.raises(SystemExit, match=r"road\.avi: it ends after"):
        main(["predict", trained.model, str(video), "--out", str(tmp_path / "found.jsonl")])
    assert 5 < len(lines((tmp_path / "found.jsonl").read_bytes())) < 15


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("images", {}, "say where the results go"),
        ("images", {"annotated": "images"}, "already holds files"),
        ("images", {"out": "truth.json"}, "will not be overwritten"),
        ("images", {"out": "drawn.mp4"}, "go to --annotated"),
        ("images", {"out": "new.json", "coco_ids": "truth.json"}, "lists no images that could be scene_00004.jpg"),
        ("images", {"out": "found.jsonl", "classes": ["bus"]}, "no class 'bus'"),
        ("images", {"out": "found.jsonl", "every": 2}, "of a video"),
        ("images", {"out": "found.jsonl", "min_scor": 0.5}, "the nearest is 'min_score'"),
        ("text.mp4", {"out": "found.jsonl", "annotated": "drawn.mp4"}, "not a video"),
        ("text.mp4", {"annotated": "text.mp4"}, "will not be overwritten"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(trained, scenes, tmp_path, monkeypatch, source, options, cause):
    shutil.copytree(scenes / "images/val", tmp_path / "images")
    (tmp_path / "found.jsonl").write_text('{"image": "a.jpg", "width": 1, "height": 1, "detections": []}\n')
    for name in ("text.mp4", "truth.json"):
        (tmp_path / name).write_text(json.dumps({"images": [], "categories": [{"id": 7, "name": "Car"}]}))
    before = open_store(tmp_path).versions()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(roadsight.RoadsightError, match=cause):
        roadsight.predict(trained.model, source, **options)
    assert open_store(tmp_path).versions() == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("name", ["found.jsonl", "found.json", "found.txt"])
def test_only_untouched_results_are_replaced(trained, video, tmp_path, name):
    out = tmp_path / name
    out.touch()
    for min_score in (0, 1, 0.3):
        roadsight.predict(trained.model, video, out=out, every=10, min_score=min_score, backend="torch")
    ours = out.read_text()
    labels = '{"file_name": "a.jpg", "objects": {"bbox": [[1, 2, 3, 4]], "category": [0]}}\n'
    for theirs in (labels, ours + labels, ours.replace('"score"', '"checked": true, "score"', 1)):
        out.write_text(theirs)
        with pytest.raises(roadsight.RoadsightError, match="will not be overwritten"):
            roadsight.predict(trained.model, video, out=out)
        assert out.read_text() == theirs


def test_a_full_disk_leaves_no_video(trained, video, tmp_path):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(StorageError, match=r"cannot write (the video|.*drawn\.mp4): File too large"):
            roadsight.predict(
                trained.model, video, out=tmp_path / "found.jsonl", annotated=tmp_path / "drawn.mp4", backend="torch"
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [video]
