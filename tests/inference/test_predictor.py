import json
import shutil

import cv2
import numpy as np
import pytest
import torch

import roadsight
from data_connectors.images import decode
from data_connectors.input_config import Scaling
from roadsight.inference import suppression
from roadsight.inference.prediction import Filters
from tests.inference.support import untrained


@pytest.fixture
def picture(scenes):
    return decode((scenes / "images/val/scene_00004.jpg").read_bytes())


def boxes(prediction):
    return torch.tensor([detection["box"] for detection in prediction["detections"]])


def test_boxes_are_in_pixels_of_the_original(trained, picture):
    model = roadsight.load(trained.model, tiles=False)
    plain = boxes(model.predict(picture[:150]))
    model.detector = model.detector.model_copy(update={"scaling": Scaling(factor=0.5)})
    doubled = model.predict(picture[:150].repeat(2, axis=0).repeat(2, axis=1))
    assert len(plain) > 2
    assert (doubled["width"], doubled["height"]) == (320, 300)
    torch.testing.assert_close(boxes(doubled), 2 * plain, atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 700, 3)])
def test_odd_shapes(trained, shape):
    prediction = roadsight.load(trained.model).predict(np.zeros(shape, np.uint8), min_score=0)
    assert all(0 <= x1 < x2 <= shape[1] and 0 <= y1 < y2 <= shape[0] for x1, y1, x2, y2 in boxes(prediction).tolist())
    assert prediction["width"] == shape[1]


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_raw_frame_is_stretched_as_its_file_is(trained, picture, dtype):
    raw, model = (7000 + 8.0 * picture[..., 1]).astype(dtype), roadsight.load(trained.model)
    from_file = model.predict(cv2.imencode(".tif", raw)[1].tobytes(), min_score=0.01)
    assert from_file["detections"]
    assert model.predict(raw, min_score=0.01) == from_file


def test_a_damaged_or_newer_model_is_refused(trained, tmp_path):
    model = shutil.copytree(trained.model, tmp_path / "model")
    (model / "weights.safetensors").write_bytes((model / "weights.safetensors").read_bytes()[:-1] + b"\x01")
    with pytest.raises(roadsight.RoadsightError, match="damaged"):
        roadsight.load(model)
    (model / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(roadsight.RoadsightError, match="format version 99"):
        roadsight.load(model)


@pytest.mark.parametrize("most_in_one_call", [20_000, 10])
def test_a_batch_gives_each_frame_its_own_boxes(trained, picture, monkeypatch, most_in_one_call):
    monkeypatch.setattr(suppression, "MAX_IN_ONE_NMS", most_in_one_call)
    monkeypatch.setattr(suppression, "MIN_CANDIDATES", 1)
    model, frames = roadsight.load(trained.model, backend="torch"), [picture, picture[::-1], picture]
    alone = [model.detect([frame], min_score=1e-4)[0] for frame in frames]
    assert min(map(len, alone)) > 5
    for found, expected in zip(model.detect(frames, min_score=1e-4), alone, strict=True):
        for field in ("boxes", "scores", "labels"):
            np.testing.assert_allclose(getattr(found, field), getattr(expected, field), atol=0.02)


def test_the_default_threshold_is_the_one_chosen_on_val(trained, picture, tmp_path):
    model = roadsight.load(trained.model)
    assert model.min_score == trained.scores.score_threshold != 0.25
    everything = model.predict(picture, min_score=0.001)["detections"]
    assert model.predict(picture)["detections"] == [item for item in everything if item["score"] >= model.min_score]
    assert all(item in model.predict(picture, item["score"])["detections"] for item in everything[:8])
    assert roadsight.load(untrained("yolov5n", tmp_path), backend="torch").min_score == 0.25


def test_each_image_of_a_batch_has_its_own_filters(trained, picture):
    filters = [Filters(0.01), Filters(0.01, iou=0.95), Filters(0.01, classes=["truck"]), Filters(0.01, classes=[])]
    predictions = roadsight.load(trained.model).predict_batch([picture] * len(filters), filters)
    usual, crowded, trucks, nothing = (prediction["detections"] for prediction in predictions)
    assert len(crowded) > len(usual) > len(trucks) > len(nothing) == 0
    assert trucks == [item for item in usual if item["label"] == "truck"]


@pytest.mark.parametrize(
    ("filters", "cause"),
    [({"classes": ["bus"]}, "no class 'bus'"), ({"classes": "car"}, "a list"), ({"iou": float("nan")}, "from 0 to 1")],
)
def test_a_wrong_filter_is_refused(trained, picture, filters, cause):
    with pytest.raises(roadsight.RoadsightError, match=cause):
        roadsight.load(trained.model).predict(picture, **filters)


def test_the_batching_for_gpus_keeps_order_and_filters(trained, picture):
    model = roadsight.load(trained.model, backend="torch")
    requests = [(picture, Filters(0.3))] * 2 + [(picture, Filters(0.01)), (picture[:90], Filters(0.01))]
    batched, alone = list(model._in_batches(requests)), model.predict_batch(*zip(*requests, strict=True))
    for found, expected in zip(batched, alone, strict=True):
        torch.testing.assert_close(boxes(found.to_dict()), boxes(expected), atol=0.02, rtol=0)
