import itertools

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

import roadsight
from data_connectors.input_config import Scaling, Sizes
from data_connectors.synthetic import _vehicle
from model_defs.catalog import resolve
from model_defs.detector import Candidates
from roadsight.inference import scales
from roadsight.inference.backends.network import Network
from roadsight.inference.card import DetectorConfig
from roadsight.inference.predictor import Predictor
from roadsight.inference.preprocessing import pyramid
from roadsight.inference.scales import Scales, merged
from roadsight.inference.tiling import Tiles, spans
from tests.inference.support import rows, share_with_twins


class WhitePatches(Network):
    """Finds white patches of 8 to 200 pixels, and also the pieces of them that the edge of its input leaves."""

    name, device = "patches", torch.device("cpu")

    def __init__(self):
        self.shapes = []

    def candidates(self, pixels, min_score, in_stream):
        self.shapes.append(tuple(pixels.shape[1:3]))
        stats = cv2.connectedComponentsWithStats((pixels[0, ..., 0].numpy() > 200).view(np.uint8))[2][1:]
        boxes = torch.tensor([[x, y, x + w, y + h] for x, y, w, h, _ in stats.tolist() if 8 <= max(w, h) <= 200])
        zeros = torch.zeros(len(boxes), dtype=torch.long)
        return Candidates(boxes.float().view(-1, 4), zeros + 0.9, zeros, zeros)


def detector(name="roadsight-n", scaling=None, smallest=12, context=256):
    sizes, spec = Sizes(frame=640, smallest=smallest, largest=150), resolve(name)
    return DetectorConfig(
        name=name, spec=spec, classes=("car",), anchors=(), scaling=scaling or Scaling(), context=context, sizes=sizes
    )


def search(plan, boxes):
    frame = np.zeros((2160, 3840, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        frame[y1:y2, x1:x2] = 255
    network = WhitePatches()
    return Predictor(network, plan).detect([frame])[0].boxes, network.shapes


FAMILIES = {
    "windows": detector(),
    "whole frames": detector(scaling=Scaling(long_side=640), context=640),
    "two stages": detector("faster-rcnn"),
    "fixed input": detector("ssd", Scaling(long_side=640), context=640),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_cars_parked_close_across_every_border_come_once_each(family):
    """Rows of cars 3 pixels apart, each row a little further along, so that every border cuts them in many ways."""
    cars = [
        [x, y, x + 40, y + 20]
        for row, y in enumerate(range(1, 2130, 23))
        for x in range(row % 43, 3790, 43)
        if row % 4 < 2
    ]
    found, shapes = search(FAMILIES[family], cars)
    assert sorted(found.tolist()) == sorted(cars)
    assert shapes.count(shapes[0]) >= 4
    assert max(map(max, shapes)) <= Scales(FAMILIES[family]).tiles.side


@pytest.mark.parametrize("family", FAMILIES)
def test_a_vehicle_larger_than_a_tile_is_one_box(family):
    vehicles = [[700, 600, 3300, 1700], [100, 100, 140, 120]]
    found, _ = search(FAMILIES[family], vehicles)
    assert len(found) == 2
    assert box_iou(torch.tensor(vehicles), torch.tensor(found)).amax(dim=1).min() > 0.9


@given(cells=st.integers(1, 400), margin=st.sampled_from([64, 96, 160]), is_fixed=st.booleans())
def test_tiles_cover_the_frame_and_keep_their_margins(cells, margin, is_fixed):
    length, parts = 32 * cells, spans(32 * cells, Tiles(640, margin, is_fixed))
    assert (parts[0].shown.start, parts[-1].shown.stop) == (0, length)
    assert len({part.shown.stop - part.shown.start for part in parts}) == 1
    for part, following in itertools.pairwise(parts):
        assert following.first < part.last
        assert min(part.shown.stop - following.first, part.last - following.shown.start) >= margin


def test_frames_are_tiled_only_if_shrinking_would_lose_the_objects():
    def finest(size, tiles=None, smallest=12):
        return Scales(detector(scaling=Scaling(long_side=640), smallest=smallest), tiles).for_frame(*size)[0].scale

    assert finest((800, 600)) == 0.8
    assert finest((3840, 2160)) == 1
    assert finest((3840, 2160), smallest=200) == finest((3840, 2160), tiles=False) == 1 / 6
    assert finest((3840, 2160), tiles=True, smallest=200) == 1


def test_a_large_box_replaces_its_parts_but_not_the_vehicles_that_stand_on_it():
    def scored(*found):
        table = torch.tensor(found, dtype=torch.float64)
        return Candidates(table[:, :4], table[:, 4], table[:, 5].long(), torch.zeros(len(found), dtype=torch.long))

    large = scored([0, 0, 900, 400, 0.7, 0], [950, 0, 990, 20, 0.9, 0])
    part_and_person = scored([10, 10, 90, 50, 0.5, 0], [200, 10, 220, 60, 0.4, 1])
    assert merged(part_and_person, large, shortest=500).scores.tolist() == [0.4, 0.7]
    car_park = scored(*([x, 10, x + 40, 30, score, 0] for x, score in enumerate([0.9, 0.9, 0.8, 0.5])))
    assert merged(car_park, large, shortest=500).scores.tolist() == [0.9, 0.9, 0.8, 0.5]


def test_a_trained_model_finds_the_same_in_tiles(trained, pictures, monkeypatch):
    model = roadsight.load(trained.model, tiles=False)
    frame = np.vstack([np.hstack(pictures[row * 5 : row * 5 + 5]) for row in range(4)])[7:, 11:]
    whole = rows(model.predict(frame, min_score=0.3))
    monkeypatch.setattr(scales, "_YOLO_TILE", 384)
    tiled = rows(model.predict(frame, min_score=0.3))
    assert not np.array_equal(whole, tiled)
    assert share_with_twins(whole, tiled, pixels=2, score=0.2) > 0.93
    assert len(tiled) == pytest.approx(len(whole), rel=0.03)


def test_a_trained_model_finds_a_vehicle_larger_than_a_tile(trained, monkeypatch):
    monkeypatch.setattr(scales, "_YOLO_TILE", 256)
    frame, vehicle = np.full((640, 960, 3), 90, np.uint8), _vehicle(0, 400, np.random.default_rng(1))
    frame[200 : 200 + len(vehicle), 300:700] = vehicle
    found = torch.tensor(rows(roadsight.load(trained.model).predict(frame, min_score=0.3))[:, :4])
    assert (box_iou(found, torch.tensor([[300, 200, 700, 200 + len(vehicle)]])) > 0.6).sum() == 1


@pytest.mark.parametrize("size", [(1920, 1080), (1001, 703)])
def test_each_level_of_the_pyramid_is_the_frame_at_its_scale_on_grey(pictures, size):
    frame, scales = cv2.resize(pictures[0], size), [1, 1 / 3, 1 / 9]
    for scale, (pixels, (width, height)) in zip(scales, pyramid([frame], scales, torch.device("cpu")), strict=True):
        expected, (shown,) = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA), pixels.numpy()
        assert (width, height) == pytest.approx(np.multiply(size, scale), abs=1)
        assert np.abs(shown[:height, :width].astype(int) - expected).mean() < 1
        assert shown.shape[0] % 32 == shown.shape[1] % 32 == 0
        assert (shown[height:] == 114).all()
        assert (shown[:, width:] == 114).all()
