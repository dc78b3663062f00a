"""Convolutions as Darknet defines them."""

from functools import partial

from torch import nn

from model_defs.blocks.conv import ConvNormAct

leaky_conv = partial(ConvNormAct, activation=partial(nn.LeakyReLU, 0.1, inplace=True), eps=1e-5)
mish_conv = partial(ConvNormAct, activation=partial(nn.Mish, inplace=True), eps=1e-5)


def alternating_convs(inputs: int, narrow: int, count: int) -> nn.Sequential:
    """An odd `count` of convolutions that go to `narrow` channels by 1x1 and to twice as many by 3x3."""
    layers = [leaky_conv(inputs, narrow)]
    while len(layers) < count:
        layers += [leaky_conv(narrow, 2 * narrow, 3), leaky_conv(2 * narrow, narrow)]
    return nn.Sequential(*layers)
