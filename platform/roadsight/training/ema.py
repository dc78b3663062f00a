import copy

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from model_defs.detector import Detector

# The average spans about the last twentieth of the steps so far, so it suits runs of any length.
_SPAN, _SMALLEST_WEIGHT = 20, 1e-4
_SMALLEST_PLAIN_WEIGHT = 0.03


class ModelEMA:
    """The model that a run keeps: a moving average of the weights, or without `ema` the latest ones.

    Batch statistics are averaged here in either case. The live model holds only its last batch's, so nothing in its
    step changes with time, and the step can be replayed.
    """

    def __init__(self, live: Detector, ema: bool) -> None:
        self.model = copy.deepcopy(live)
        self._ema = ema
        for layer in live.modules():
            if isinstance(layer, _BatchNorm):
                layer.momentum = 1.0
        self._weights = [[parameter.detach() for parameter in model.parameters()] for model in (self.model, live)]
        self._statistics = [_statistics(model) for model in (self.model, live)]

    def update(self, step: int) -> None:
        weight = max(1 - (step / (step + 1)) ** _SPAN, _SMALLEST_WEIGHT)
        torch._foreach_lerp_(self._weights[0], self._weights[1], weight if self._ema else 1.0)
        if self._statistics[0]:
            weight = weight if self._ema else max(weight, _SMALLEST_PLAIN_WEIGHT)
            torch._foreach_lerp_(self._statistics[0], self._statistics[1], weight)

    def is_finite(self) -> bool:
        return bool(nn.utils.get_total_norm(self._weights[0] + self._statistics[0], foreach=True).isfinite())


def _statistics(model: nn.Module) -> list[Tensor]:
    state = model.state_dict(keep_vars=True).values()
    return [tensor for tensor in state if tensor.is_floating_point() and not isinstance(tensor, nn.Parameter)]
