from torch import nn


class ZFNet(nn.Sequential):
    """The five convolutions of Zeiler and Fergus's network, to stride 16, as Faster R-CNN first used them."""

    out_channels = 256

    def __init__(self) -> None:
        def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
            # Batch norm stands in for local response normalisation, without which it would not train from scratch.
            layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)
            return [layer, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

        super().__init__(
            *conv(3, 96, 7, stride=2),
            nn.MaxPool2d(3, stride=2, padding=1),
            *conv(96, 256, 5, stride=2),
            nn.MaxPool2d(3, stride=2, padding=1),
            *conv(256, 384, 3),
            *conv(384, 384, 3),
            *conv(384, self.out_channels, 3),
        )
