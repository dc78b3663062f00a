from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

Activation = Callable[[], nn.Module]


class SiLU(nn.SiLU):
    """On a CPU, torch's gradient is 8 times slower on the narrow slices that a concatenation hands back."""

    def forward(self, input: Tensor) -> Tensor:
        learns = self.training and input.requires_grad
        output = nn.functional.silu(input, inplace=not learns)  # in place, autograd would copy the input first
        if learns and output.is_cpu and output.is_contiguous(memory_format=torch.channels_last):
            output.register_hook(partial(Tensor.contiguous, memory_format=torch.channels_last))
        return output


class ConvNormAct(nn.Module):
    """Convolution, batch norm and activation, with YOLOv5's choices as defaults."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        dilation: int = 1,
        activation: Activation = SiLU,
        eps: float = 1e-3,
        conv: Callable[..., nn.Conv2d | nn.ConvTranspose2d] = nn.Conv2d,
    ) -> None:
        super().__init__()
        padding = (kernel - 1) // 2 * dilation
        self.conv = conv(inputs, outputs, kernel, stride, padding=padding, dilation=dilation, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs, eps, momentum=0.03)
        self.act = activation()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x)))


class Upsample(nn.Module):
    """Doubles both sides by repeating pixels. CUDA's autocast would do it, and what follows, in fp32."""

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast("cuda", enabled=False):
            return nn.functional.interpolate(x, scale_factor=2)


def separable_conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    """A depthwise convolution and a pointwise one, as in MobileNet."""
    return nn.Sequential(ConvNormAct(inputs, inputs, kernel, stride, groups=inputs), ConvNormAct(inputs, outputs))


def fold_pair(parent: nn.Module, conv_name: str, norm_name: str) -> None:
    """Merge one of `parent`'s batch norms into the convolution before it."""
    conv, norm = getattr(parent, conv_name), getattr(parent, norm_name)
    if isinstance(norm, nn.BatchNorm2d):
        setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm, transpose=isinstance(conv, nn.ConvTranspose2d)))
        setattr(parent, norm_name, nn.Identity())
