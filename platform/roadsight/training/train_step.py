"""A network with all the state that training gives it."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from data_connectors.input_config import InputConfig
from model_defs.detector import Detector, as_input
from model_defs.losses.targets import Targets
from model_defs.spec import LARGEST_STRIDE, LossConfig
from roadsight.inference.hardware import has_fast_bf16, has_triton
from roadsight.training.batches import Batch
from roadsight.training.cuda_graph_step import CudaGraphStep
from roadsight.training.ema import ModelEMA
from roadsight.training.optimizers import build_optimizers, rate_fraction
from roadsight.training.run import Run, RunPlan
from roadsight.training.start import starting_model

_MAX_GRADIENT_NORM = 10.0
MAX_COMPILED_STEPS = 256  # in one process: each of a study's models counts, and past the limit torch stops compiling


class Objective(nn.Module):
    """A batch's loss terms as a module's forward pass, which is what DDP wraps and torch.compile traces."""

    def __init__(self, model: Detector, config: LossConfig, bf16: bool) -> None:
        super().__init__()
        self.model = model
        self.config = config
        self.bf16 = bf16

    def forward(self, pixels: Tensor, *targets: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            return self.model.loss(as_input(pixels), Targets(*targets), self.config)


class TrainStep:
    def __init__(self, run: Run, device: torch.device) -> None:
        self.plan = plan = run.plan
        self.device = device
        config, on_gpu = plan.config, device.type == "cuda"
        self.model = starting_model(run)
        self.model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.ema = ModelEMA(self.model, config.ema)
        gains = has_fast_bf16(device) and (on_gpu or _kernels_fit_features(self.model, plan.input_config))
        self.bf16 = gains if config.precision == "auto" else config.precision == "bf16"

        shares_norms = config.sync_batch_norm and plan.distributed.workers > 1
        if shares_norms:
            nn.SyncBatchNorm.convert_sync_batchnorm(self.model)  # in place, and onto the same tensors
        objective: Any = Objective(self.model, config.loss, self.bf16)
        if on_gpu and has_triton():
            from model_defs.blocks.fused_norm import fuse_norms  # imports Triton

            fuse_norms(self.model)
        if on_gpu and config.compile:
            torch._dynamo.config.recompile_limit = MAX_COMPILED_STEPS
            objective = torch.compile(objective, dynamic=False)
        is_replayed = on_gpu and plan.detector.spec.is_static and not shares_norms
        if plan.distributed.workers > 1 and not is_replayed:
            # Running statistics play no part in a training step, and only the first worker's are kept.
            objective = DistributedDataParallel(objective, broadcast_buffers=False)

        dtype = torch.bfloat16 if self.bf16 else torch.float32
        self.optimizers = build_optimizers(self.model, config.optimizer, dtype, config.pretrained)
        self._passes = passes = _Passes(objective, self.model, self.optimizers, plan)
        self._replayed = CudaGraphStep(passes.parameters, passes.backward, passes.update) if is_replayed else None

    def rate(self, step: int, steps: int) -> float:
        return self.plan.config.optimizer.peak_rate * rate_fraction(self.plan.config.schedule, step, steps)

    def step(self, batch: Batch, step: int, steps: int) -> Tensor:
        """Learn from one batch, and return its loss terms."""
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"].fill_(self.rate(step, steps) * group["rate_fraction"])
        if self._replayed:
            terms = self._replayed(batch.pixels, *batch.targets, workers=self.plan.distributed.workers)
        else:
            # Some models draw random numbers, which must follow the step for a resumed run to equal an unbroken one.
            with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                torch.manual_seed(self.plan.config.seed * 1_000_003 + step)
                terms = self._passes.backward(batch.pixels, *batch.targets)
            self._passes.update()
            self.model.zero_grad()
        self.ema.update(step)
        return terms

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
        return {"model": self.model, "average": self.ema.model}


class _Passes:
    """The two halves of a step. They do not refer to their `TrainStep`, so its GPU memory is freed with it at once."""

    def __init__(
        self, objective: nn.Module, model: Detector, optimizers: list[torch.optim.Optimizer], plan: RunPlan
    ) -> None:
        self.objective = objective
        self.optimizers = optimizers
        self.parameters = list(model.parameters())
        # Gradients are averaged over workers, whose shares of the batch may differ.
        self._weight_per_sample = plan.distributed.workers / (1 if model.sums_over_batch else plan.batch)

    def backward(self, pixels: Tensor, *targets: Tensor) -> Tensor:
        terms = self.objective(pixels, *targets)
        (terms.sum() * (len(pixels) * self._weight_per_sample)).backward()
        return terms.detach()

    def update(self) -> None:
        nn.utils.clip_grad_norm_(self.parameters, _MAX_GRADIENT_NORM, foreach=True)
        for optimizer in self.optimizers:
            optimizer.step()


def _kernels_fit_features(model: nn.Module, input_config: InputConfig) -> bool:
    """On a CPU, torch 2.14 gives wrong bf16 gradients to a dense kernel that reaches further than its input is wide."""
    cells = min(input_config.width, input_config.height) // LARGEST_STRIDE
    dense = (layer for layer in model.modules() if isinstance(layer, nn.Conv2d) and layer.groups < layer.in_channels)
    return all(max(layer.kernel_size) // 2 <= cells for layer in dense)
