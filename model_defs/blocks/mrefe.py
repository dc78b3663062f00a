from torch import Tensor, nn
from torch.nn.functional import silu

from model_defs.blocks.conv import ConvNormAct


class MREFE(nn.Module):
    """Zhang's residual enhancement: with F from the neck and X from the backbone, a 1x1 of SiLU((F - X) + F)."""

    def __init__(self, neck_channels: int, backbone_channels: int) -> None:
        super().__init__()
        self.align = ConvNormAct(neck_channels, backbone_channels)
        self.output = ConvNormAct(backbone_channels, neck_channels)

    def forward(self, from_neck: Tensor, from_backbone: Tensor) -> Tensor:
        aligned = self.align(from_neck)
        return self.output(silu(aligned - from_backbone + aligned))
