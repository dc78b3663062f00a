import json

import numpy as np
import pytest

from data_connectors.dataset import ANY_CLASS, Record
from data_connectors.reader import open_dataset
from roadsight.errors import RoadsightError
from roadsight.evaluation.dataset_scoring import Findings, Matching
from roadsight.evaluation.diagnosis import diagnose, split_into_scenes
from roadsight.evaluation.outside_predictions import read_predictions
from roadsight.inference.detections import Detections
from tests.studies.simulation import detect, flights
from tests.support import voc_xml, write_files


def test_scenes_score_as_their_images_do_alone_even_past_100_detections():
    rng = np.random.default_rng(0)
    records = flights(rng, 4, boxes=150)
    findings = detect(rng, records, [1, 2, 3, 4])
    for scene in diagnose(findings)[1].scenes:
        inside = tuple(record.key for record in records if record.group == scene.name)
        outside = tuple(record.key for record in records if record.group != scene.name)
        assert scene.AP_of_the_rest == pytest.approx(Matching(findings.without(inside)).scores.AP)
        assert pytest.approx(Matching(findings.without(outside)).scores.AP) == scene.AP


def test_mistakes_and_confusions_leave_out_ignored_regions():
    boxes = np.array([[0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 60, 20], [70, 0, 90, 20], [0, 50, 99, 99]], float)
    record = Record("a", "", "val", 99, 99, boxes, np.array([0, 0, 1, 1, ANY_CLASS]), np.arange(5) == 4)
    found = [[0, 0, 10, 10, 0.5, 0], [40, 0, 60, 20, 0.9, 0], [70, 0, 90, 20, 0.9, 1], [9, 60, 19, 70, 0.9, 0]]
    found += [[0, 30, 9, 39, 0.1, 1]]  # below the threshold
    scores, diagnosis = diagnose(
        Findings([record], [Detections.from_rows(np.array(found), ["car", "bus"])], ["car", "bus"], False)
    )
    (scene,) = diagnosis.scenes
    assert (scene.worst.false, scene.worst.missed) == (((40, 0, 60, 20),), ((20, 0, 30, 10), (40, 0, 60, 20)))
    assert diagnosis.confusion == ((1, 0, 1), (1, 1, 0), (0, 0, 0))
    assert (scores.AP_tiny, scene.AP_of_the_rest) == (pytest.approx(51 / 101), None)


def test_groups_are_merged_and_never_cut_unless_there_is_one():
    keys = [f"{number:04}" for number in range(600)]
    scenes = split_into_scenes(keys, [key[:3] for key in keys])
    assert len(scenes) == 40
    assert all(len(places) % 10 == 0 for places in scenes.values())
    assert split_into_scenes(keys, ["video"] * 600)["0060 to 0119"] == list(range(60, 120))


CAR = {"label": "Car", "score": 0.9, "box": [0, 0, 10, 10]}


@pytest.fixture
def read(tmp_path):
    for stem in ("train/a", "val/a", "val/b"):
        write_files(tmp_path, {f"data/{stem}.png": (64, 48), f"data/{stem}.xml": voc_xml(("car", 0, 0, 10, 10))})

    def read(*lines):
        text = "\ufeff" + "".join(f"{json.dumps({'detections': [CAR], **line})}\r\n\r\n" for line in lines)
        return read_predictions(
            write_files(tmp_path, {"p.jsonl": text}) / "p.jsonl", open_dataset(tmp_path / "data"), {}
        )

    return read


def test_predictions_find_their_images_by_the_ends_of_their_paths(read):
    findings = read({"image": "train/a.png", "detections": []}, {"image": "D:\\set\\val\\a.png"}, {"image": "B.PNG"})
    assert pytest.approx(1) == Matching(findings).scores.AP


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ([], "no line for the val image val/b.png"),
        ([{"image": "b.png"}, {"image": "b.png"}], "could both be for val/b.png"),
        ([{"image": "b.png", "width": 640, "height": 640}], "is for an image of 640x640"),
        ([{"image": "b.png", "detections": [CAR | {"box": [30, 30, 10, 10]}]}], "p.jsonl:3: a box ends before"),
        ([{"image": "b.png", "detections": [{"label": "car"}]}], "p.jsonl:3: detections.0.score"),
    ],
)
def test_predictions_that_would_be_misjudged_are_refused(read, lines, cause):
    with pytest.raises(RoadsightError, match=cause):
        read({"image": "a.png"}, *lines)


def test_predictions_that_call_most_boxes_by_another_name_are_refused(tmp_path):
    objects = voc_xml(("Car", 0, 0, 9, 9), ("Car", 20, 0, 29, 9), ("Person", 40, 0, 49, 9))
    line = {"image": "a.png", "detections": [CAR | {"label": label} for label in ("Vehicle", "Person")]}
    write_files(tmp_path, {"data/val/a.png": (64, 48), "data/val/a.xml": objects, "p.jsonl": json.dumps(line)})
    with pytest.raises(RoadsightError, match=r"has Vehicle, and never names Car \(2 boxes\)"):
        read_predictions(tmp_path / "p.jsonl", open_dataset(tmp_path / "data"), {})
