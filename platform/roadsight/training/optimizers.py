import math
import warnings
from typing import Any

import torch
from torch.nn import Parameter
from torch.optim import SGD, Adam, AdamW, Optimizer

from model_defs.detector import Detector
from roadsight.training.config import OptimizerConfig, ScheduleConfig
from roadsight.training.muon import Muon

# A step runs once as it is before it is recorded.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def build_optimizers(model: Detector, config: OptimizerConfig, dtype: torch.dtype, pretrained: bool) -> list[Optimizer]:
    """Optimizers that between them hold every parameter once. Each group has a `rate_fraction` of the learning rate."""
    parameters = model.parameter_groups()
    slowed = parameters.pretrained if pretrained else set()
    rate = parameters.outer[0].new_tensor(config.peak_rate)  # a replayed step can read a tensor anew
    momentum = config.momentum

    def groups(members: list[Parameter], decay: float) -> list[dict[str, Any]]:
        slow = [parameter for parameter in members if parameter in slowed]
        others = [parameter for parameter in members if parameter not in slowed]
        return [
            {"params": part, "weight_decay": decay, "rate_fraction": fraction, "lr": rate.clone()}
            for part, fraction in ((slow, config.pretrained_rate), (others, 1.0))
            if part
        ]

    optimizers: list[Optimizer] = []
    if config.name == "muon":
        # Muon suits hidden layers; those that touch pixels or predictions stay with AdamW.
        optimizers.append(Muon(groups(parameters.hidden, config.decay), rate, momentum, config.decay, dtype))
        kernels = parameters.outer
    else:
        kernels = parameters.outer + parameters.hidden
    rest = groups(kernels, config.decay) + groups(parameters.vectors, 0.0)  # biases and norms do not decay
    if config.name == "sgd":
        return [SGD(rest, rate, momentum, nesterov=True, fused=True)]
    adam = Adam if config.name == "adam" else AdamW
    return [*optimizers, adam(rest, rate, betas=(momentum, 0.999), fused=True, capturable=rate.is_cuda)]


def rate_fraction(schedule: ScheduleConfig, step: int, steps: int) -> float:
    """The fraction of the peak learning rate at `step`, counted from 0."""
    warmup = math.ceil(schedule.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if not isinstance(schedule.shape, str):
        begun = [(begin, fraction) for begin, fraction in schedule.shape if begin <= step / steps]
        return max(begun)[1] if begun else 1.0
    done = (step - warmup) / max(steps - 1 - warmup, 1)
    left = 1 - done if schedule.shape == "linear" else (1 + math.cos(math.pi * done)) / 2
    return schedule.final + (1 - schedule.final) * left
