import math

import torch
from torch.optim import SGD, Adam, AdamW, Optimizer

from model_defs.detector import Detector
from roadsight.training.config import OptimizerConfig, ScheduleConfig
from roadsight.training.muon import Muon


def build_optimizers(model: Detector, config: OptimizerConfig, dtype: torch.dtype) -> list[Optimizer]:
    """Optimizers that between them hold every parameter once. Biases and norms do not decay."""
    kernels = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
    rate, momentum = config.peak_rate, config.momentum
    optimizers: list[Optimizer] = []
    if config.name == "muon":
        # Muon suits hidden layers; those that touch pixels or predictions stay with AdamW.
        outer = {kernels[0], *model.head.parameters()}
        optimizers.append(
            Muon([kernel for kernel in kernels if kernel not in outer], rate, momentum, config.decay, dtype)
        )
        kernels = [kernel for kernel in kernels if kernel in outer]
    groups = [{"params": kernels, "weight_decay": config.decay}, {"params": vectors, "weight_decay": 0.0}]
    if config.name == "sgd":
        return [SGD(groups, rate, momentum, nesterov=True, fused=True)]
    adam = Adam if config.name == "adam" else AdamW
    return [*optimizers, adam(groups, rate, betas=(momentum, 0.999), fused=True)]


def rate_share(schedule: ScheduleConfig, step: int, steps: int) -> float:
    """The share of the peak learning rate at `step`, counted from 0."""
    warmup = math.ceil(schedule.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    done = (step - warmup) / max(steps - 1 - warmup, 1)
    left = 1 - done if schedule.shape == "linear" else (1 + math.cos(math.pi * done)) / 2
    return schedule.final + (1 - schedule.final) * left
