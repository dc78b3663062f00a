"""python benchmarks/deformable.py: DCNv2 forward and backward on the CPU, against torchvision's."""

import torch
from timing import race
from torchvision.ops import deform_conv2d

from model_defs.blocks.deformable import deformable_conv
from roadsight.inference.hardware import keep_freed_memory


def compare(batch: int, channels: int, side: int) -> None:
    shapes = [(batch, width, side, side) for width in (channels, 18, 9)] + [(channels, channels, 3, 3)]
    x, offsets, mask, weight = (torch.randn(shape, requires_grad=True) for shape in shapes)
    contenders = {
        "roadsight": lambda: deformable_conv(x, offsets, mask, weight).square().sum().backward(),
        "torchvision": lambda: deform_conv2d(x, offsets, weight, padding=1, mask=mask).square().sum().backward(),
    }
    race(f"{batch} x {channels} x {side} x {side}, fp32", contenders)


if __name__ == "__main__":
    keep_freed_memory()  # as in training; it holds for both sides
    for shape in ((8, 256, 20), (16, 128, 8), (1, 256, 20), (4, 64, 40)):
        compare(*shape)
