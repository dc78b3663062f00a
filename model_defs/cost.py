from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from model_defs.build import build_detector
from model_defs.spec import ModelSpec
from model_defs.user_blocks import NO_BLOCKS, BlockFile


class Cost(NamedTuple):
    parameters: int
    gflops: float


def cost(spec: ModelSpec, classes: int, blocks: BlockFile = NO_BLOCKS, size: int = 640) -> Cost:
    """GFLOPs are those of the convolutions and linear layers for one square image; a multiply-add counts as two."""
    multiplications = []

    def count(layer: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        # Each weight is used once at each position: of the input if transposed, and otherwise of the output.
        positions = inputs[0] if isinstance(layer, nn.ConvTranspose2d) else output
        multiplications.append(layer.weight.numel() * positions.numel() // len(layer.weight))

    device = "cpu" if spec.user_blocks or spec.timm_backbone else "meta"  # other people's layers may need real values
    with torch.device(device), torch.random.fork_rng(devices=[]):
        model = build_detector(spec, classes, blocks=blocks).eval()
    parameters = sum(parameter.numel() for parameter in model.parameters())
    for layer in model.modules():
        if isinstance(layer, nn.Conv1d | nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.register_forward_hook(count)
    with torch.no_grad():
        model(torch.zeros(1, 3, size, size, device=device))
    return Cost(parameters, 2 * sum(multiplications) / 1e9)
