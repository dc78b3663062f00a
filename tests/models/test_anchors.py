import numpy as np
import pytest

from data_connectors.framing import Scaling, object_sizes
from data_connectors.reader import open_dataset
from model_defs.anchors import fit_anchors, published_anchors, size_iou
from model_defs.catalog import resolve


def test_plain_k_means_finds_clusters_of_equal_weight():
    sizes = np.repeat([[8, 12], [80, 40]], 50, axis=0) * np.random.default_rng(0).uniform(0.95, 1.05, (100, 2))
    np.testing.assert_allclose(fit_anchors(sizes, 2, plus_plus=False), [[8, 12], [80, 40]], rtol=0.02)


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
