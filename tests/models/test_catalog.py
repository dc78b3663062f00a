import copy

import pytest
import torch

from model_defs.blocks.conv import fold_batch_norms
from model_defs.catalog import resolve
from model_defs.detector import Detector, cost
from model_defs.errors import ModelError

PUBLISHED_PARAMETERS = {
    "yolov5n": 1_872_157,
    "yolov5s": 7_235_389,
    "yolov5m": 21_190_557,
    "yolov5l": 46_563_709,
    "yolov5x": 86_749_405,
}


@pytest.mark.parametrize("name", PUBLISHED_PARAMETERS)
def test_parameter_counts_are_the_published_ones(name):
    assert cost(resolve(name), classes=80)[0] == PUBLISHED_PARAMETERS[name]


@pytest.mark.parametrize("name", ["yolov5n", "yolov5n+p2"])
def test_folding_keeps_outputs(name):
    model, images = Detector(resolve(name), 3), torch.rand(2, 3, 64, 96)
    model(images)
    folded = copy.deepcopy(model.eval())
    fold_batch_norms(folded)
    torch.testing.assert_close(folded(images), model(images), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "message"),
    [("yolo5n", "Did you mean 'yolov5n'"), ("yolov5n+p3", "unknown model change 'p3'"), ("yolov5n+p2+p2", "already")],
)
def test_bad_names_are_refused(name, message):
    with pytest.raises(ModelError, match=message):
        resolve(name)
