"""YOLOv5's first convolution. cuDNN has no fast kernel for its three channels."""

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

_CHANNEL_ALIGNMENT = 8  # what tensor cores need


class StemConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        if not (input.is_cuda and torch.compiler.is_compiling()):  # opt-in until it has been timed on a GPU
            return super().forward(input)
        dtype = torch.get_autocast_dtype("cuda") if torch.is_autocast_enabled("cuda") else input.dtype
        return conv_on_patches(input.to(dtype), self)


def conv_on_patches(x: Tensor, conv: nn.Conv2d) -> Tensor:
    """The sums of a strided `conv`, as a convolution of stride 1 over patches whose pixels have become channels."""
    stride, margin = conv.stride[0], int(conv.padding[0])
    extra = -conv.kernel_size[0] % stride
    kernel = pad(conv.weight, (0, extra, 0, extra))
    return conv2d(_space_to_depth(pad(x, (margin,) * 4), stride), _space_to_depth(kernel, stride), conv.bias)


def _space_to_depth(x: Tensor, side: int) -> Tensor:
    patches = x.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 3, 5, 1).flatten(3)
    if missing := -patches.shape[3] % _CHANNEL_ALIGNMENT:
        patches = pad(patches, (0, missing))
    return patches.movedim(3, 1)
