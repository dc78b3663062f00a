"""What training asks of a model, in every family."""

import pytest
import torch

from model_defs.build import build_detector
from model_defs.catalog import resolve
from model_defs.transfer import transfer_weights

FAMILIES = ["roadsight-n", "yolov5n", "faster-rcnn-zf", "ssd"]


def shapes_only(name, classes=2):
    with torch.device("meta"):
        return build_detector(resolve(name), classes)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_groups_hold_each_parameter_once(name):
    model = shapes_only(name)
    groups = model.parameter_groups()
    assert sorted(map(id, groups.hidden + groups.outer + groups.vectors)) == sorted(map(id, model.parameters()))
    assert groups.outer[0].shape[1] == 3
    assert not groups.pretrained


def test_only_timms_own_layers_count_as_pretrained():
    model = build_detector(resolve("yolov5n+timm:resnet18"), 2)
    pretrained = model.parameter_groups().pretrained
    for name, parameter in model.named_parameters():
        assert (parameter in pretrained) == name.startswith("backbone.features.")


@pytest.mark.parametrize(
    ("name", "class_layers"), [("faster-rcnn-zf", "network.roi_heads.box_predictor."), ("ssd", "network.head.")]
)
def test_torchvisions_last_layers_are_not_loaded_for_other_classes_of_the_same_number(name, class_layers):
    model = shapes_only(name)
    source = model.state_dict()
    assert transfer_weights(model, ["car", "Bus"], source, ["Car", "bus"]).new_layers == []
    new_layers = transfer_weights(model, ["car", "van"], source, ["car", "bus"]).new_layers
    assert new_layers
    assert all(layer.startswith(class_layers) for layer in new_layers)
