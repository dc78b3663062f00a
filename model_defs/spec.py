"""A model as data. Free of torch, so that a wrong name is refused before torch is loaded."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

BoxLoss = Literal["ciou", "eiou"]

ANCHORS_PER_LEVEL = 3
LARGEST_STRIDE = 32


class ModelSpec(BaseModel):
    """An architecture. Classes and anchors come from the data, so they are not part of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    depth: float = Field(gt=0)
    width: float = Field(gt=0)
    strides: tuple[int, ...] = (8, 16, 32)
    box_loss: BoxLoss = "ciou"

    def channels(self, stride: int) -> int:
        """The width of the features at `stride`."""
        return math.ceil(32 * stride * self.width / 8) * 8

    def repeats(self, at_full_depth: int) -> int:
        return max(round(at_full_depth * self.depth), 1)

    def changed(self, **fields: Any) -> Self:
        return self.model_validate(self.model_dump() | fields)


Change = Callable[[ModelSpec], ModelSpec]


class LossConfig(BaseModel):
    """Weights of the three loss terms, and how far a box may differ from an anchor that learns it."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    box: float = Field(0.05, ge=0)
    objectness: float = Field(1.0, ge=0)
    classification: float = Field(0.5, ge=0)
    anchor_ratio: float = Field(4.0, gt=1, le=4)  # decoding cannot stretch an anchor more than fourfold
