"""How four logits become a box."""

from typing import NamedTuple

import torch
from torch import Tensor

MAX_EXPONENT = 10.0


class BoxCoding(NamedTuple):
    reach: float  # how many cells wide the range of a box's centre is
    exponential: bool  # Darknet's sizes are exp(t) times the anchor's; YOLOv5's are (2 sigmoid(t)) squared


def bounded_exp(logits: Tensor) -> Tensor:
    """The exponential, capped so that an untrained network's boxes stay finite."""
    return logits.clamp(max=MAX_EXPONENT).exp()


def corners(centre: Tensor, size: Tensor, dim: int = -1) -> Tensor:
    """Turn centres and sizes into x1, y1, x2, y2 along `dim`."""
    half = size / 2
    return torch.cat([centre - half, centre + half], dim)
