import numpy as np
import pytest
import torch

from data_connectors.images import decode
from data_connectors.input_config import Scaling
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from data_connectors.synthetic import _vehicle
from model_defs.anchors import published_anchors
from model_defs.catalog import resolve
from roadsight.evaluation.dataset_scoring import evaluate
from roadsight.inference import scales
from roadsight.inference.card import DetectorConfig, read_model
from roadsight.inference.model_files import build
from roadsight.inference.predictor import Predictor
from roadsight.inference.shipped import model_store

pytestmark = pytest.mark.gpu


@pytest.fixture
def predictors(trained):
    return [Predictor.load(read_model(open_store(trained.model)), device=torch.device(at)) for at in ("cuda", "cpu")]


@pytest.fixture
def pictures(scenes):
    return [decode(path.read_bytes()) for path in sorted((scenes / "images/train").iterdir())]


def assert_same_objects(found, expected):
    """Each confident box of one side has a twin on the other. NMS may choose another of two near-equal boxes."""
    twins = []
    for ours, theirs in ((found, expected), (expected, found)):
        for one, other in zip(ours, theirs, strict=True):
            rows = np.array([[*item["box"], 100 * item["score"]] for item in other["detections"]]).reshape(-1, 5)
            sure = [[*item["box"], 100 * item["score"]] for item in one["detections"] if item["score"] > 0.3]
            twins += [(np.abs(rows - row).max(axis=1) < 1).any() for row in sure]
    assert len(twins) > 40
    assert np.mean(twins) > 0.96


def test_half_precision_keeps_the_score(predictors, scenes):
    on_gpu, on_cpu = (evaluate(predictor, open_dataset(scenes), "train").AP for predictor in predictors)
    assert on_cpu > 0.3
    assert on_gpu == pytest.approx(on_cpu, abs=0.003)


@pytest.mark.parametrize("enlarged", [1, 3])
def test_batches_of_mixed_sizes_give_the_cpus_boxes(predictors, pictures, enlarged):
    frames = [
        picture[: 150 if place % 10 < 5 else 160].repeat(enlarged, 0).repeat(enlarged, 1)
        for place, picture in enumerate(pictures)
    ]
    for predictor in predictors:
        predictor.detector = predictor.detector.model_copy(update={"scaling": Scaling(factor=1 / enlarged)})
    assert_same_objects(*(list(predictor.predict_many(frames, 0.1)) for predictor in predictors))


def test_the_shipped_model_keeps_its_score_in_half_precision(scenes):
    stored = read_model(model_store("vehicles"))
    on_gpu, on_cpu = (
        evaluate(Predictor.load(stored, device=torch.device(at)), open_dataset(scenes)).AP for at in ("cuda", "cpu")
    )
    assert on_cpu > 0
    assert on_gpu == pytest.approx(on_cpu, abs=0.005)


def test_replayed_tiles_do_not_overwrite_each_other(predictors, pictures, monkeypatch):
    monkeypatch.setattr(scales, "_YOLO_TILE", 384)
    frame = np.concatenate([np.concatenate(pictures[row * 6 : row * 6 + 6], axis=1) for row in range(5)])
    assert_same_objects(*([predictor.predict(frame, 0.1)] for predictor in predictors))


def test_a_large_frames_coarser_passes_give_the_cpus_boxes(predictors, pictures):
    frame = np.tile(np.vstack([np.hstack(pictures[row * 6 : row * 6 + 6]) for row in range(5)]), (3, 4, 1))
    vehicle = _vehicle(0, 900, np.random.default_rng(1))
    frame[:1400, :1800] = 90
    frame[500 : 500 + len(vehicle), 450:1350] = vehicle
    found, expected = ([predictor.predict(frame, 0.1)] for predictor in predictors)
    assert_same_objects(found, expected)
    widest = [max(item["box"][2] - item["box"][0] for item in one["detections"]) for (one,) in (found, expected)]
    assert widest[1] > 450
    assert widest[0] == pytest.approx(widest[1], rel=0.02)


@pytest.mark.parametrize(
    "name",
    ["roadsight-n", "roadsight-s", "song-yolov5n+points", "zhang-yolov5n+hornet+eca+se-outside", "yolov4+scale-n"],
)
def test_every_kind_of_layer_is_replayed_in_half_precision(name):
    spec = resolve(name)
    detector = DetectorConfig(
        name=name, spec=spec, classes=("a", "b"), anchors=published_anchors(spec), scaling=Scaling(), context=96
    )
    model, pixels = build(detector), torch.randint(256, (4, 2, 128, 160, 3), dtype=torch.uint8)
    with torch.no_grad():
        for layer in model.modules():
            layer.momentum = 1.0
        model.dense(pixels[0])  # settles the norms, without which the outputs would be all bias
        expected = [model.eval().dense(batch)[0] for batch in pixels]
    predictor = Predictor(model, detector, torch.device("cuda"))
    with torch.inference_mode():
        found = [predictor.network.dense(batch.cuda())[0] for batch in pixels]
    assert (found[3].cpu() - expected[3]).norm() < 0.2 * (expected[2] - expected[3]).norm()
