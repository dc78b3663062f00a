"""A network with all the state that training gives it."""

import copy
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from data_connectors.framing import Framing
from model_defs.detector import Detector, as_input
from model_defs.losses.assignment import Targets
from model_defs.spec import LARGEST_STRIDE, LossConfig
from roadsight.inference.hardware import has_fast_bf16
from roadsight.training.batches import Batch
from roadsight.training.optimizers import build_optimizers, rate_share
from roadsight.training.run import Run
from roadsight.training.start import starting_model

_MAX_GRADIENT_NORM = 10.0
# The average spans about the last twentieth of the steps so far, so it suits runs of any length.
_EMA_SPAN, _SMALLEST_EMA_WEIGHT = 20, 1e-4


class _Objective(nn.Module):
    """The loss as a module's forward pass, which is what DDP wraps."""

    def __init__(self, model: Detector, config: LossConfig) -> None:
        super().__init__()
        self.model = model
        self.config = config

    def forward(self, images: Tensor, targets: Targets) -> Tensor:
        return self.model.loss(images, targets, self.config)


class Learner:
    def __init__(self, run: Run, device: torch.device) -> None:
        self.plan = plan = run.plan
        self.device = device
        config = plan.config
        self.model = starting_model(run)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.model) if config.ema else self.model
        gains = has_fast_bf16(device) and (device.type == "cuda" or _kernels_fit_features(self.model, plan.framing))
        self.bf16 = gains if config.precision == "auto" else config.precision == "bf16"
        dtype = torch.bfloat16 if self.bf16 else torch.float32
        self.optimizers = build_optimizers(self.model, config.optimizer, dtype, config.pretrained)

        self._parameters = list(self.model.parameters())
        self._live, self._averaged = _float_state(self.model), _float_state(self.average)
        self._norms = [(norm, norm.momentum or 0) for norm in self.model.modules() if isinstance(norm, nn.BatchNorm2d)]
        self._objective: nn.Module = _Objective(self.model, config.loss)
        if plan.team.workers > 1:
            # Running statistics play no part in a training step, and only the first worker's are kept.
            self._objective = DistributedDataParallel(self._objective, broadcast_buffers=False)

    def rate(self, step: int, steps: int) -> float:
        return self.plan.config.optimizer.peak_rate * rate_share(self.plan.config.schedule, step, steps)

    def step(self, batch: Batch, step: int, steps: int) -> Tensor:
        """Learn from one batch, and return its loss terms."""
        pixels = batch.pixels.to(self.device, non_blocking=True)
        targets = Targets(*(part.to(self.device, non_blocking=True) for part in batch.targets))
        # Running statistics start from a guess, which must be forgotten quickly or a short run predicts nothing.
        for norm, momentum in self._norms:
            norm.momentum = max(momentum, 3 / (step + 3))
        # Some models draw random numbers, which must follow the step for a resumed run to equal an unbroken one.
        gpus = [self.device] if self.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            torch.manual_seed(self.plan.config.seed * 1_000_003 + step)
            terms = self._objective(as_input(pixels), targets)
        # DDP averages over workers, whose shares of the batch may differ.
        share = len(pixels) * self.plan.team.workers / self.plan.batch
        (terms.sum() * share * (self.plan.batch if self.model.sums_over_batch else 1)).backward()
        nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM, foreach=True)
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = self.rate(step, steps) * group["share"]
            optimizer.step()
            optimizer.zero_grad()
        if self.average is not self.model:
            weight = max(1 - (step / (step + 1)) ** _EMA_SPAN, _SMALLEST_EMA_WEIGHT)
            torch._foreach_lerp_(self._averaged, self._live, weight)
        return terms.detach()

    def is_finite(self) -> bool:
        return bool(torch.stack([tensor.isfinite().all() for tensor in self._live]).all())

    def state(self) -> dict[str, Tensor]:
        tensors = {
            f"{part}/{name}": tensor
            for part, model in self._models().items()
            for name, tensor in model.state_dict().items()
        }
        for name, parameter in self.model.named_parameters():
            for optimizer in self.optimizers:
                tensors |= {
                    f"optimizer/{name}/{key}": value for key, value in optimizer.state.get(parameter, {}).items()
                }
        return tensors

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        for part, model in self._models().items():
            model.load_state_dict({name: tensors[f"{part}/{name}"] for name in model.state_dict()})
        owners = {
            p: optimizer for optimizer in self.optimizers for group in optimizer.param_groups for p in group["params"]
        }
        for path, saved in tensors.items():
            if path.startswith("optimizer/"):
                _, name, key = path.split("/")
                parameter = self.model.get_parameter(name)
                # Fused optimizers need their state laid out in memory just as its parameter is.
                value = torch.empty_like(parameter).copy_(saved) if saved.ndim else saved.to(self.device, copy=True)
                owners[parameter].state[parameter][key] = value

    def _models(self) -> dict[str, nn.Module]:
        return {"model": self.model} if self.average is self.model else {"model": self.model, "average": self.average}


def _kernels_fit_features(model: nn.Module, framing: Framing) -> bool:
    """On a CPU, torch 2.14 gives wrong bf16 gradients to a dense kernel that reaches further than its input is wide."""
    cells = min(framing.width, framing.height) // LARGEST_STRIDE
    dense = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.groups < layer.in_channels)
    return all(max(layer.kernel_size) // 2 <= cells for layer in dense)


def _float_state(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
