import numpy as np
import pytest
import torch

from data_connectors.input_config import Scaling
from model_defs.catalog import resolve
from model_defs.detector import Candidates
from roadsight.inference.backends.network import Network
from roadsight.inference.card import DetectorConfig
from roadsight.inference.predictor import Predictor

CLASSES = ("car", "truck", "bicycle", "Person")
BOX, NEARLY, BEHIND = [10, 10, 50, 40], [11, 10, 50, 42], [20, 10, 60, 40]


class Scripted(Network):
    name, device = "scripted", torch.device("cpu")

    def __init__(self, rows):
        self.rows = torch.tensor([[*box, score, CLASSES.index(name)] for name, score, box in rows])

    def candidates(self, pixels, min_score, in_stream):
        rows = self.rows[self.rows[:, 4] >= min_score]
        return Candidates(rows[:, :4], rows[:, 4], rows[:, 5].long(), torch.zeros(len(rows), dtype=torch.long))


def found(rows, **filters):
    spec = resolve("roadsight-n")
    detector = DetectorConfig(name="scripted", spec=spec, classes=CLASSES, anchors=(), scaling=Scaling(), context=96)
    prediction = Predictor(Scripted(rows), detector).predict(np.zeros((96, 96, 3), np.uint8), **filters)
    return [(item["label"], item["score"]) for item in prediction["detections"]]


@pytest.mark.parametrize("min_score", [None, 0.02])
def test_one_vehicle_is_one_box_of_its_likeliest_class(min_score):
    assert found([("car", 0.5, BOX), ("truck", 0.7, NEARLY)], min_score=min_score) == [("truck", 0.7)]


def test_a_rider_on_a_bicycle_stays_two():
    assert found([("Person", 0.8, BOX), ("bicycle", 0.6, NEARLY)]) == [("Person", 0.8), ("bicycle", 0.6)]


def test_a_truck_behind_a_car_stays_two():
    assert found([("car", 0.8, BOX), ("truck", 0.6, BEHIND)]) == [("car", 0.8), ("truck", 0.6)]


def test_the_second_class_is_ranked_last_for_scoring():
    rows = [("car", 0.5, BOX), ("truck", 0.7, NEARLY), ("car", 0.1, [60, 60, 90, 90])]
    assert found(rows, min_score=0.001) == [("truck", 0.7), ("car", 0.1), ("car", 0.005)]


def test_an_iou_of_one_keeps_every_box():
    assert len(found([("car", 0.5, BOX), ("truck", 0.7, BOX)], iou=1)) == 2


def test_the_repeats_of_sure_cars_crowd_out_no_other_car():
    places = [[x, y, x + 5, y + 5] for x in range(0, 96, 6) for y in range(0, 96, 6)]
    rows = [("car", 0.9 - number / 500, box) for number, box in enumerate(places)] * 8
    assert len(found(rows)) == len(places) == 256
