import json

import numpy as np
import pytest

import roadsight
from data_connectors.input_config import Scaling, object_sizes
from data_connectors.reader import open_dataset
from model_defs.anchors import fit_anchors, mean_iou, published_anchors, size_iou
from model_defs.catalog import resolve
from roadsight.api.training import plan
from tests.support import TINY


def test_plain_k_means_finds_clusters_of_equal_weight():
    sizes = np.repeat([[8, 12], [80, 40]], 50, axis=0) * np.random.default_rng(0).uniform(0.95, 1.05, (100, 2))
    np.testing.assert_allclose(fit_anchors(sizes, 2, "kmeans"), [[8, 12], [80, 40]], rtol=0.02)


def test_clusters_are_recovered_in_order_of_area():
    centres = np.array([[8, 12], [40, 20], [200, 150]])
    sizes = np.repeat(centres, [500, 100, 5], axis=0) * np.random.default_rng(0).uniform(0.95, 1.05, (605, 2))
    np.testing.assert_allclose(fit_anchors(sizes, 3), centres, rtol=0.04)


@pytest.mark.parametrize("sizes", [[[20, 10]], [[20, 10]] * 50 + [[5, 5]], [[0.2, 0.1]]])
def test_fewer_distinct_sizes_than_anchors(sizes):
    anchors = np.array(fit_anchors(np.array(sizes), 12))
    assert len(np.unique(anchors, axis=0)) == 12
    assert (anchors > 0).all()
    assert size_iou(np.maximum(sizes, 1), anchors).max(axis=1).min() > 0.7


def test_fitted_anchors_suit_real_boxes_better_than_cocos(shared_data):
    sizes = object_sizes(open_dataset(shared_data / "hit-uav").split("train"), Scaling())
    fitted, coco = (
        size_iou(sizes, np.array(a)).max(axis=1).mean()
        for a in (fit_anchors(sizes, 9), published_anchors(resolve("yolov5n")))
    )
    assert fitted > coco + 0.05


def test_evolution_improves_on_the_clusters_that_it_starts_from():
    sizes = np.random.default_rng(0).lognormal(3, 0.7, (500, 2))
    evolved, clustered = (np.array(fit_anchors(sizes, 6, method)) for method in ("evolution", "kmeans++"))
    assert mean_iou(sizes, evolved) > mean_iou(sizes, clustered)


def test_the_command_shows_the_anchors_that_training_would_use(cli, scenes, tmp_path):
    options = ("--data", scenes, "--per-level", 2, "--image-size", 320, "--plot", tmp_path / "plot.html", "--json")
    fits = {fit["method"]: fit for fit in json.loads(cli("anchors", *options))}
    planned = plan(
        scenes, model="yolov5n", anchors="evolution", anchors_per_level=2, image_size=320
    ).plan.detector.anchors
    assert list(map(tuple, fits["evolution"]["anchors"])) == list(planned)
    assert fits["coco"]["mean_iou"] < fits["kmeans++"]["mean_iou"] <= fits["evolution"]["mean_iou"]
    assert "best possible recall" in (tmp_path / "plot.html").read_text()


def test_a_model_trains_and_opens_with_another_number_and_scale_of_anchors(scenes, tmp_path):
    result = roadsight.train(
        scenes, tmp_path, **TINY, model="yolov5n", anchors="coco", anchors_per_level=1, anchor_scale=0.5
    )
    assert roadsight.load(result.model, backend="torch").detector.anchors == ((8, 15), (31, 22.5), (78, 99))
