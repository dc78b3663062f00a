"""roadsight train --blocks jobs/example_blocks.py --model yolov5n+spatial-gate ..."""

from torch import Tensor, nn

from model_defs.user_blocks import Block


class SpatialGate(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = nn.Conv2d(channels, 1, kernel_size=7, padding=3)

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x).sigmoid()


BLOCKS = {"spatial-gate": Block(SpatialGate, at="outputs")}
