import math
import warnings
from typing import Any

import torch
from torch.nn import Parameter
from torch.optim import SGD, Adam, AdamW, Optimizer

from model_defs.backbones.timm_features import TimmBackbone
from model_defs.detector import Detector
from roadsight.training.config import OptimizerConfig, ScheduleConfig
from roadsight.training.muon import Muon

# A step runs once as it is before it is recorded.
warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")


def build_optimizers(model: Detector, config: OptimizerConfig, dtype: torch.dtype, pretrained: bool) -> list[Optimizer]:
    """Optimizers that between them hold every parameter once. Each group has a `rate_fraction` of the learning rate."""
    backbones = [module.features for module in model.modules() if isinstance(module, TimmBackbone) and pretrained]
    gentle = {parameter for backbone in backbones for parameter in backbone.parameters()}

    def groups(parameters: list[Parameter], decay: float) -> list[dict[str, Any]]:
        parts = ((config.pretrained_rate, True), (1.0, False))
        split = [(fraction, [p for p in parameters if (p in gentle) == is_gentle]) for fraction, is_gentle in parts]
        return [
            {"params": members, "weight_decay": decay, "rate_fraction": fraction, "lr": rate.clone()}
            for fraction, members in split
            if members
        ]

    kernels = [parameter for parameter in model.parameters() if parameter.ndim > 1]
    vectors = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
    rate, momentum = kernels[0].new_tensor(config.peak_rate), config.momentum  # a replayed step can read a tensor anew
    optimizers: list[Optimizer] = []
    if config.name == "muon":
        # Muon suits hidden layers; those that touch pixels or predictions stay with AdamW.
        outer = {kernels[0], *(parameter for layer in model.output_layers() for parameter in layer.parameters())}
        hidden = [kernel for kernel in kernels if kernel not in outer]
        optimizers.append(Muon(groups(hidden, config.decay), rate, momentum, config.decay, dtype))
        kernels = [kernel for kernel in kernels if kernel in outer]
    rest = groups(kernels, config.decay) + groups(vectors, 0.0)  # biases and norms do not decay
    if config.name == "sgd":
        return [SGD(rest, rate, momentum, nesterov=True, fused=True)]
    adam = Adam if config.name == "adam" else AdamW
    return [*optimizers, adam(rest, rate, betas=(momentum, 0.999), fused=True, capturable=rate.is_cuda)]


def rate_fraction(schedule: ScheduleConfig, step: int, steps: int) -> float:
    """The share of the peak learning rate at `step`, counted from 0."""
    warmup = math.ceil(schedule.warmup * steps)
    if step < warmup:
        return (step + 1) / warmup
    if not isinstance(schedule.shape, str):
        return max(
            ((begin, fraction) for begin, fraction in schedule.shape if begin <= step / steps), default=(0, 1.0)
        )[1]
    done = (step - warmup) / max(steps - 1 - warmup, 1)
    left = 1 - done if schedule.shape == "linear" else (1 + math.cos(math.pi * done)) / 2
    return schedule.final + (1 - schedule.final) * left
