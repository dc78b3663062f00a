import numpy as np
import torch

from data_connectors.input_config import Scaling
from data_connectors.storage import open_store
from model_defs.anchors import published_anchors
from model_defs.catalog import resolve
from model_defs.user_blocks import NO_BLOCKS
from roadsight.inference.card import DetectorConfig
from roadsight.inference.model_files import build, save_model


def untrained(name, folder, blocks=NO_BLOCKS, classes=("a", "b")):
    """A MODEL of the least depth, in which every layer has a say in the outputs."""
    torch.manual_seed(0)
    spec = resolve(name, blocks.blocks).model_copy(update={"depth": 0.1})
    anchors = published_anchors(spec)
    detector = DetectorConfig(name=name, spec=spec, classes=classes, anchors=anchors, scaling=Scaling(), context=96)
    model = build(detector, blocks)
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():  # such as the offsets of a deformable convolution
                parameter.normal_(std=0.05)
        for layer in model.modules():
            layer.momentum = 1.0
        model(torch.rand(4, 3, 128, 128))  # settles the norms
    save_model(open_store(folder), model, detector, lineage=None)
    return folder


def rows(prediction):
    return np.array([[*item["box"], item["score"]] for item in prediction["detections"]]).reshape(-1, 5)


def share_with_twins(found, expected, pixels, score):
    """Of the rows of both sides, the share that have a like one on the other."""
    assert min(len(found), len(expected)) > 5
    is_like = (np.abs(found[:, None, :5] - expected[None, :, :5]) <= [pixels] * 4 + [score]).all(axis=2)
    return np.concatenate([is_like.any(axis=0), is_like.any(axis=1)]).mean()
