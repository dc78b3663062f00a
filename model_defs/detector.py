from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from model_defs.anchors import coco_anchors
from model_defs.backbones.cspdarknet import CSPDarknet
from model_defs.heads.anchor_head import AnchorHead
from model_defs.necks.pan import PAN
from model_defs.spec import ModelSpec

_STAGE_REPEATS = {4: 3, 8: 6, 16: 9, 32: 3}


class Detector(nn.Module):
    """Takes RGB images in [0, 1] whose sides are multiples of 32, and gives the head's logits for each stride."""

    def __init__(self, spec: ModelSpec, classes: int, anchors: Sequence[tuple[float, float]] | None = None) -> None:
        super().__init__()
        self.spec = spec
        levels = {stride: spec.channels(stride) for stride in spec.strides}
        self.backbone = CSPDarknet(
            channels={stride: spec.channels(stride) for stride in (2, *_STAGE_REPEATS)},
            repeats={stride: spec.repeats(count) for stride, count in _STAGE_REPEATS.items()},
        )
        self.neck = PAN(levels, spec.repeats(3))
        self.head = AnchorHead(levels, classes, anchors or coco_anchors(spec.strides))

    def forward(self, images: Tensor) -> list[Tensor]:
        return self.head(self.neck(self.backbone(images)))


def as_input(pixels: Tensor) -> Tensor:
    """Network input, laid out channels-last, from (batch, height, width, 3) bytes."""
    return pixels.permute(0, 3, 1, 2).float().div_(255)


def cost(spec: ModelSpec, classes: int, size: int = 640) -> tuple[int, float]:
    """Trainable parameters, and GFLOPs for one square image, counting a multiply-add as two."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        model = Detector(spec, classes).eval()
        model(torch.empty(1, 3, size, size))
    return sum(parameter.numel() for parameter in model.parameters()), counter.get_total_flops() / 1e9
