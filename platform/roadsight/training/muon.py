"""Muon (Jordan et al., 2024): momentum whose update to each weight matrix is made nearly orthogonal.

torch.optim.Muon takes no convolution kernels, and always computes in bf16, which most CPUs only emulate.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.optimizer import ParamsT

_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 5
_ADAMW_UPDATE_RMS = 0.2  # updates are scaled to this, so that one learning rate serves Muon and AdamW


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each (rows, columns) matrix of a stack towards 1, by Newton-Schulz."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    def __init__(self, weights: ParamsT, lr: float, momentum: float, weight_decay: float, dtype: torch.dtype) -> None:
        super().__init__(weights, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                self._update(weights, group["lr"], group["momentum"], group["weight_decay"])

    def _update(self, weights: list[nn.Parameter], rate: float, momentum: float, decay: float) -> None:
        directions = []
        for weight in weights:
            assert weight.grad is not None
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
            average = self.state[weight]["momentum"].lerp_(weight.grad, 1 - momentum)
            # The order of columns does not matter, so take the one that channels-last kernels have in memory.
            directions.append(weight.grad.lerp(average, momentum).movedim(1, -1).to(self.dtype))
        stack = torch.stack(directions)
        updates = orthogonalise(stack.flatten(2))
        size = rate * _ADAMW_UPDATE_RMS * max(updates.shape[1:]) ** 0.5
        for weight, update in zip(weights, updates.reshape(stack.shape), strict=True):
            weight.mul_(1 - rate * decay).add_(update.movedim(-1, 1), alpha=-size)
