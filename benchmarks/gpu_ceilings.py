"""What a GPU can do at most, and how much of that a measured rate uses."""

from collections.abc import Mapping

import torch
from torch import nn
from triton.testing import do_bench

from model_defs.build import build_detector
from model_defs.catalog import resolve
from model_defs.cost import cost
from model_defs.spec import ModelSpec

_SIDE = 8192
_BYTES_PER_VALUE = 2
_TRAINING_PASSES = 3  # of a convolution: forward, and backward for each of the two gradients
_NORM_PASSES = 8  # the fused layer's in training, over its one feature
_ACTIVATION_PASSES = 2  # in inference, where the norm is folded away


def print_shares(rates: Mapping[str, tuple[str, float]], classes: int, size: tuple[int, int], training: bool) -> None:
    """`rates` has a model and its images a second for each row."""
    flops, bandwidth = measure_ceilings()
    print(f"Fraction of the ceilings, {flops / 1e12:.0f} TFLOP/s and {bandwidth / 1e12:.2f} TB/s")
    for name, (model, images) in rates.items():
        spec = resolve(model)
        gflops, moved = (
            cost(spec, classes).gflops * size[0] * size[1] / 640**2,
            bytes_moved(spec, classes, size, training),
        )
        arithmetic = (_TRAINING_PASSES if training else 1) * 1e9 * gflops * images / flops
        memory = moved * images / bandwidth
        print(f"  {name}: {gflops:.1f} GFLOPs, {arithmetic:.0%}; {moved / 1e6:.0f} MB, {memory:.0%}", flush=True)


def measure_ceilings() -> tuple[float, float]:
    """FLOP/s of a large bf16 matrix product, and bytes read and written each second by a large copy."""
    matrix, block = torch.randn(_SIDE, _SIDE, device="cuda", dtype=torch.bfloat16), torch.rand(1 << 28, device="cuda")
    product, copy = (do_bench(work, return_mode="median") / 1000 for work in (lambda: matrix @ matrix, block.clone))
    return 2 * _SIDE**3 / product, 2 * block.nbytes / copy


def bytes_moved(spec: ModelSpec, classes: int, size: tuple[int, int], training: bool) -> int:
    """For one image. Counted from the convolutions and norms alone, so the true figure is higher."""
    conv_passes, norm_passes = (_TRAINING_PASSES, _NORM_PASSES) if training else (1, _ACTIVATION_PASSES)
    values = []
    with torch.device("meta"):
        model = build_detector(spec, classes).eval()
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.register_forward_hook(lambda _, x, y: values.append(conv_passes * (x[0].numel() + y.numel())))
            elif isinstance(layer, nn.BatchNorm2d):
                layer.register_forward_hook(lambda _, x, y: values.append(norm_passes * y.numel()))
        model(torch.zeros(1, 3, size[1], size[0]))
    return _BYTES_PER_VALUE * sum(values)
