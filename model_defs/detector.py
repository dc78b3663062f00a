"""What training and inference need of a model, whatever its family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from model_defs.blocks.conv import ConvNormAct, fold_pair
from model_defs.class_map import ClassMap
from model_defs.losses.targets import Targets
from model_defs.spec import LossConfig

Dense = Callable[[Tensor], list[Tensor]]


class Candidates(NamedTuple):
    """Scored boxes, which may still overlap."""

    boxes: Tensor  # x1, y1, x2, y2 in input pixels
    scores: Tensor
    labels: Tensor
    images: Tensor  # each box's place in the batch

    def take(self, rows: Tensor) -> "Candidates":
        return Candidates(*(part[rows] for part in self))

    @staticmethod
    def joined(parts: "Sequence[Candidates]") -> "Candidates":
        return parts[0] if len(parts) == 1 else Candidates(*map(torch.cat, zip(*parts, strict=True)))


class ParameterGroups(NamedTuple):
    """The first three hold each of a model's parameters once."""

    hidden: list[nn.Parameter]  # kernels between two other layers
    outer: list[nn.Parameter]  # kernels that read pixels or give predictions
    vectors: list[nn.Parameter]  # biases, and the scales of norms
    pretrained: set[nn.Parameter]  # those of the above that `Detector.load_pretrained` fills


class Detector(nn.Module, ABC):
    """Calling one runs its dense layers on RGB images in [0, 1], whose sides are multiples of 32."""

    loss_terms: tuple[str, ...]  # names the values that `loss` returns, and so a run's curves
    # Whether its learning rates are stated for the sum of the loss over a batch, as YOLOv5's are, or for the mean.
    sums_over_batch = False

    @abstractmethod
    def loss(self, images: Tensor, targets: Targets, config: LossConfig) -> Tensor:
        """The weighted `loss_terms`, in fp32, for an average image of the batch."""

    @abstractmethod
    def detect(self, pixels: Tensor, min_score: float, dense: Dense) -> Candidates:
        """Search (batch, height, width, 3) bytes. `dense` does what `self.dense` does, perhaps faster."""

    def dense(self, pixels: Tensor) -> list[Tensor]:
        return self(as_input(pixels))

    @abstractmethod
    def output_layers(self) -> list[nn.Module]:
        """The layers whose outputs are the predictions."""

    def parameter_groups(self) -> ParameterGroups:
        """Sort the parameters by how an optimizer should treat them."""
        kernels = [parameter for parameter in self.parameters() if parameter.ndim > 1]
        outer = {kernels[0]}
        for layer in self.output_layers():
            outer.update(layer.parameters())
        return ParameterGroups(
            hidden=[kernel for kernel in kernels if kernel not in outer],
            outer=[kernel for kernel in kernels if kernel in outer],
            vectors=[parameter for parameter in self.parameters() if parameter.ndim <= 1],
            pretrained=set(self.pretrained_parameters()),
        )

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """The parameters for which a library publishes weights. Most models have none."""
        return []

    def load_pretrained(self) -> None:
        """Fill `pretrained_parameters` with their published weights."""

    @abstractmethod
    def remap_classes(self, source: Mapping[str, Tensor], classes: ClassMap) -> dict[str, Tensor]:
        """Adapt another model's state dict to this one's classes.

        A tensor that depends on the classes is rearranged, or else left out: its shape may fit by chance.
        """

    def fold_batch_norms(self) -> None:
        """Merge batch norms into their convolutions, in place. The model then serves inference only."""
        for module in list(self.eval().modules()):
            if isinstance(module, ConvNormAct):
                fold_pair(module, "conv", "norm")


def as_input(pixels: Tensor) -> Tensor:
    """Network input, laid out channels-last, from (batch, height, width, 3) bytes."""
    return pixels.permute(0, 3, 1, 2) / 255
