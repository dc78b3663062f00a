"""What lets a GPU replay a step, checked on the CPU."""

import pytest
import torch

from model_defs.build import build_detector
from model_defs.catalog import resolve
from model_defs.detector import as_input
from model_defs.losses.targets import Targets
from model_defs.spec import LossConfig
from roadsight.training.train_step import Objective

MODELS = ["roadsight-n", "yolov5n+points", "song-yolov5n", "zhao-yolov4-tiny+scale-n"]


def batch(seed, boxes, rows):
    generator = torch.Generator().manual_seed(seed)
    corners = torch.rand(2, boxes, 2, generator=generator) * 40
    valid_mask, ignored = torch.cat([corners, corners + 4 + torch.rand(2, boxes, 2, generator=generator) * 20], dim=2)
    labels, owners = torch.randint(2, (2, boxes), generator=generator)
    columns = Targets(valid_mask, labels, owners, ignored, owners)
    pixels = torch.randint(256, (2, 64, 64, 3), dtype=torch.uint8, generator=generator)
    return pixels, *(torch.cat([column, column.new_zeros(rows - boxes, *column.shape[1:])]) for column in columns)


def objective(name):
    torch.manual_seed(0)
    return Objective(build_detector(resolve(name), classes=2), LossConfig(), bf16=False)


@pytest.mark.parametrize("name", MODELS)
def test_the_loss_is_one_graph_whatever_the_boxes(name):
    graphs = []

    def keep(graph, inputs):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    plain = objective(name)
    compiled = torch.compile(plain, backend=keep, dynamic=False)
    for seed, boxes in enumerate([0, 3, 16]):
        torch.testing.assert_close(compiled(*batch(seed, boxes, 16)), plain(*batch(seed, boxes, 16)))
    assert len(graphs) == 1


@pytest.mark.parametrize("name", MODELS)
def test_no_part_of_a_step_reads_a_value(name):
    """A tensor on the meta device has a shape and no values, so whatever would wait for a GPU fails here."""
    on_meta = objective(name).model.to("meta")
    pixels, *targets = (tensor.to("meta") for tensor in batch(0, 3, 16))
    on_meta.loss(as_input(pixels), Targets(*targets), LossConfig()).sum().backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in on_meta.parameters())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("boxes", [0, 5])
def test_padding_changes_neither_loss_nor_gradients(name, boxes):
    model = objective(name)
    terms = [model(*batch(1, boxes, rows)) for rows in (boxes, 64)]
    torch.testing.assert_close(*terms)
    torch.testing.assert_close(*(torch.autograd.grad(term.sum(), list(model.parameters())) for term in terms))
