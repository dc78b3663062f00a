"""A training step as two CUDA graphs, with one exchange of gradients between them."""

import itertools
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, distributed, nn

from roadsight.inference.cuda_graph import CudaGraph

_ALIGNMENT = 8  # in values; fused optimizers are slower on tensors that are not aligned


class CudaGraphStep:
    def __init__(
        self, parameters: Sequence[nn.Parameter], backward: Callable[..., Tensor], update: Callable[[], None]
    ) -> None:
        """`backward` takes a batch's tensors, sets each parameter's gradient and returns the loss terms."""
        self._device = parameters[0].device
        ends = list(itertools.accumulate(-(-p.numel() // _ALIGNMENT) * _ALIGNMENT for p in parameters))
        self._gradient = gradient = torch.zeros(ends[-1], device=self._device)
        views = [gradient.as_strided(p.shape, p.stride(), at) for p, at in zip(parameters, [0, *ends], strict=False)]

        def gather_gradients(*batch: Tensor) -> list[Tensor]:
            for parameter in parameters:
                parameter.grad = None
            terms = backward(*batch)
            torch._foreach_copy_(views, [parameter.grad for parameter in parameters])  # type: ignore[misc]
            for parameter, view in zip(parameters, views, strict=True):
                parameter.grad = view
            return [terms]

        def apply_gradients() -> list[Tensor]:
            update()
            return []

        self._gather_gradients = gather_gradients
        self._update = CudaGraph(apply_gradients, self._device, plain_calls=1)
        self._shapes: list[torch.Size] = []

    def __call__(self, *batch: Tensor, workers: int) -> Tensor:
        if (shapes := [tensor.shape for tensor in batch]) != self._shapes:
            # Shapes only ever grow, so the earlier graph's memory is given back.
            self._shapes, self._backward = shapes, CudaGraph(self._gather_gradients, self._device, plain_calls=1)
        (terms,) = self._backward(*batch)
        if workers > 1:
            distributed.all_reduce(self._gradient)
            self._gradient.div_(workers)
        self._update()
        return terms
