from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample


class DeformableConv(nn.Conv2d):
    """DCNv2 (Zhu et al., 2019) at stride 1: each tap of the kernel moves, and is weighed, at each pixel.

    It starts with no movement and every weight at one half.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.taps = self.kernel_size[0] * self.kernel_size[1]
        self.steering = nn.Conv2d(self.in_channels, 3 * self.taps, self.kernel_size[0], padding="same")
        for parameter in self.steering.parameters():
            nn.init.zeros_(parameter)

    def forward(self, input: Tensor) -> Tensor:
        offsets, mask_logits = self.steering(input).split([2 * self.taps, self.taps], dim=1)
        return deformable_conv(input, offsets, mask_logits.sigmoid(), self.weight, self.bias)


def deformable_conv(x: Tensor, offsets: Tensor, mask: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torchvision's `deform_conv2d` with `same` padding, as one `grid_sample` and one matrix product.

    `offsets` has a (y, x) pair of channels for each tap.
    """
    batch, _, height, width = x.shape
    kernel = weight.shape[-1]
    exact = torch.promote_types(x.dtype, torch.float32)  # bf16 cannot hold a position to a fraction of a pixel

    def positions(rows: int, columns: int) -> Tensor:
        axes = (torch.arange(size, device=x.device, dtype=exact) for size in (rows, columns))
        return torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=2).flatten(0, 1)

    moves = offsets.reshape(batch, kernel * kernel, 2, height * width).transpose(2, 3)
    points = positions(height, width) + positions(kernel, kernel)[:, None] - kernel // 2 + moves
    grid = torch.stack([(2 * points[..., 1] + 1) / width - 1, (2 * points[..., 0] + 1) / height - 1], dim=-1)
    samples = grid_sample(x.to(exact).contiguous(), grid, align_corners=False) * mask.flatten(2)[:, None]
    # Samples come as (batch, channels, taps, pixels), which is the order of the kernel's own values: nothing is copied.
    output = torch.bmm(weight.flatten(1).expand(batch, -1, -1), samples.flatten(1, 2)).unflatten(2, (height, width))
    return (output if bias is None else output + bias[:, None, None]).contiguous(memory_format=torch.channels_last)
