"""Weights that other programs wrote."""

from typing import NamedTuple

from torch import Tensor


class Imported(NamedTuple):
    """`tensors` have our names."""

    tensors: dict[str, Tensor]
    classes: list[str]
    anchors: list[tuple[float, float]]
    image_size: int
