import numpy as np
import pytest
import torch

from model_defs.blocks.deformable import DeformableConv
from roadsight.inference.backends.openvino_library import ov
from roadsight.inference.backends.tracing import trace

EXAMPLE = torch.zeros(2, 8, 10, 3, dtype=torch.uint8)


def test_sizes_that_a_layer_reads_are_not_frozen():
    torch.manual_seed(0)
    layer = DeformableConv(3, 4, 3, padding=1)
    torch.nn.init.normal_(layer.steering.weight)

    def forward(pixels):
        return (layer(pixels.float().permute(0, 3, 1, 2) / 255),)

    graph = ov.Core().compile_model(trace(forward, EXAMPLE), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    pixels = torch.randint(256, (3, 13, 5, 3), dtype=torch.uint8)
    np.testing.assert_allclose(graph(pixels.numpy())[0], forward(pixels)[0].detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("forward", "name"), [(lambda x: x.float().tanh(), "tanh"), (lambda x: x.float() * int(x.shape[1]), "int")]
)
def test_what_cannot_be_traced_is_named(forward, name):
    with pytest.raises(NotImplementedError, match=f"torch's {name}"):
        trace(forward, EXAMPLE)
