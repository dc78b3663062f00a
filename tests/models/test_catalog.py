import itertools
import re

import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode
from torchvision.models import detection

from data_connectors.input_config import Scaling
from data_connectors.storage import open_store
from model_defs.anchors import published_anchors
from model_defs.build import build_detector
from model_defs.catalog import CHANGES, MODELS, rescaled, resolve
from model_defs.cost import cost
from model_defs.errors import ModelError
from model_defs.losses.targets import Targets
from model_defs.spec import LossConfig
from roadsight.inference.card import DetectorConfig, read_model
from roadsight.inference.model_files import build, load_network, save_model

PUBLISHED_PARAMETERS = {
    "yolov5n": 1_872_157,
    "yolov5s": 7_235_389,
    "yolov5m": 21_190_557,
    "yolov5l": 46_563_709,
    "yolov5x": 86_749_405,
    "yolov4-tiny": 6_056_606,
    "yolov4": 64_363_101,
    "yolov3": 61_949_149,
}
COMBINATIONS = [
    "yolov5n+cam+nhn+se-inside",
    "song-yolov5n+c2f+sc-yolo+se-outside+eca+deconv+parallel+mrefe+zhao-loss",
    "zhao-yolov4-tiny+scale-n+cam+mrefe",
    "yolov4+scale-n+p2+eiou",
    "yolov3+scale-n+p2",
    "yolov5n+timm:resnet18+nhn",
    "yolov4-tiny+timm:mobilenetv3_small_050",
]


def by_cost(name):
    if re.search("yolov5n|roadsight-n|tiny|scale-n", name):
        return name
    return pytest.param(name, marks=pytest.mark.exhaustive if "yolo" in name else pytest.mark.slow)


@pytest.mark.parametrize("name", PUBLISHED_PARAMETERS)
def test_parameter_counts_are_the_published_ones(name):
    assert cost(resolve(name), classes=80).parameters == PUBLISHED_PARAMETERS[name]


@pytest.mark.parametrize(("name", "weights"), [("faster-rcnn", "FasterRCNN_ResNet50_FPN"), ("ssd", "SSD300_VGG16")])
def test_torchvisions_detectors_have_their_published_size(name, weights):
    published = getattr(detection, f"{weights}_Weights").COCO_V1.meta["num_params"]
    with torch.device("meta"):
        model = build_detector(resolve(name), classes=90)
    # The published Faster R-CNN froze the backbone's batch norms, which takes them out of the count.
    norms = sum(2 * layer.num_features for layer in model.modules() if isinstance(layer, nn.BatchNorm2d))
    assert cost(resolve(name), classes=90).parameters - norms == published


def test_zhangs_model_is_of_the_size_that_the_paper_implies():
    assert 9e6 < cost(resolve("zhang-yolov5s"), classes=2).parameters < 13e6


@pytest.mark.parametrize("name", ["song-yolov5n", "zhang-yolov5n", "zhou-yolov5n+hornet+eca"])
def test_gflops_equal_torchs_own_count(name):
    with FlopCounterMode(display=False) as counter:
        build_detector(resolve(name), 3)(torch.zeros(1, 3, 64, 64))
    assert cost(resolve(name), 3, size=64).gflops == pytest.approx(counter.get_total_flops() / 1e9)


@pytest.mark.parametrize("name", [by_cost(name) for name in (*MODELS, *COMBINATIONS)])
def test_every_model_trains_saves_loads_and_folds(name, tmp_path):
    torch.manual_seed(0)
    spec, images = resolve(name), torch.rand(2, 3, 64, 96).contiguous(memory_format=torch.channels_last)
    anchors = published_anchors(spec)
    detector = DetectorConfig(name=name, spec=spec, classes=("a", "b"), anchors=anchors, scaling=Scaling(), context=96)
    model = build(detector)
    boxes, first = torch.tensor([[8.0, 8, 28, 24], [30, 4, 90, 60]]), torch.zeros(1, dtype=torch.long)
    targets = Targets(boxes, torch.tensor([0, 1]), torch.tensor([0, 0]), boxes[:1] + 20, first)
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 0.9  # so that folding meets statistics that matter

    terms = model.loss(images, targets, LossConfig())
    assert terms.shape == (len(model.loss_terms),)
    terms.sum().backward()
    assert [key for key, p in model.named_parameters() if p.grad is None or not p.grad.isfinite().all()] == []

    save_model(open_store(tmp_path), model, detector, lineage=None)
    loaded = load_network(read_model(open_store(tmp_path))).eval()
    (tmp_path / "weights.safetensors").unlink()  # gigabytes, over all the models
    with torch.no_grad():
        expected = model.eval()(images[:1])
        torch.testing.assert_close(loaded(images[:1]), expected, atol=0, rtol=0)
        loaded.fold_batch_norms()
        torch.testing.assert_close(loaded(images[:1]), expected, atol=1e-3, rtol=1e-3)
    assert spec.timm_backbone or not any(isinstance(layer, nn.BatchNorm2d) for layer in loaded.modules())


def test_any_two_changes_combine_in_either_order_or_say_why_not():
    def outcome(*changes):
        try:
            return resolve("+".join(["yolov5n", *changes]))
        except ModelError:
            return None

    changes = [name for name in CHANGES if name != "third-scale"]
    refused = {pair for pair in itertools.permutations(changes, 2) if outcome(*pair) is None}
    same_slot = {
        ("points", "zhao-loss"),
        ("p2", "m-yolo"),
        ("hornet", "convnext"),
        ("c3-dcn", "hornet"),
        ("c3-dcn", "convnext"),
    }
    assert refused == {*same_slot, *(pair[::-1] for pair in same_slot), ("nhn", "p2"), ("nhn", "m-yolo")}
    for pair in itertools.combinations(changes, 2):
        assert not {pair, pair[::-1]}.isdisjoint(refused) or outcome(*pair) == outcome(*pair[::-1])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("yolo5n", "Did you mean 'yolov5n'"),
        ("yolov5n+p3", "unknown model change 'p3'"),
        ("song-yolov5n+p2", "has it already"),
        ("ssd+eiou", "this one is ssd"),
        ("yolov5n+third-scale", "for yolov4-tiny models"),
        ("yolov5n+convnext+c3-dcn", "no 3x3 convolution"),
        ("yolov5n+se-inside+timm:resnet18", "timm backbone replaces"),
        ("yolov5n+timm:hf-hub:someone/model", "name in timm"),
        ("yolov5n+timm:resnet19", "timm cannot give"),
        ("yolov5n+timm:vit_tiny_patch16_224", "no features at stride 8"),
    ],
)
def test_what_cannot_be_built_is_refused_with_the_reason(name, message):
    with pytest.raises(ModelError, match=message):
        build_detector(resolve(name), 1)


def test_rescaling():
    names = ["zhou-yolov5s+cam", "yolov4+scale-s", "ssd", "roadsight-s"]
    assert rescaled("roadsight-n", "l") == "roadsight-n+scale-l"
    assert [rescaled(name, "n") for name in names] == ["zhou-yolov5n+cam", "yolov4+scale-n", "ssd", "roadsight-n"]
