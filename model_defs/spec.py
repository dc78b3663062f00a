"""A model as data. Free of torch, so that a wrong name is refused before torch is loaded."""

import math
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from model_defs.errors import ModelError

Family = Literal["yolov5", "yolov4", "yolov4-tiny", "yolov3", "faster-rcnn", "faster-rcnn-zf", "ssd"]
BoxLoss = Literal["ciou", "eiou"]
Scale = Literal["n", "s", "m", "l", "x"]

LARGEST_STRIDE = 32
YOLO_FAMILIES: tuple[Family, ...] = ("yolov5", "yolov4", "yolov4-tiny", "yolov3")
SCALES: dict[Scale, dict[str, float]] = {
    "n": {"depth": 0.33, "width": 0.25},
    "s": {"depth": 0.33, "width": 0.50},
    "m": {"depth": 0.67, "width": 0.75},
    "l": {"depth": 1.00, "width": 1.00},
    "x": {"depth": 1.33, "width": 1.25},
}


class ModelSpec(BaseModel):
    """An architecture. Classes and anchors come from the data, so they are not part of it."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    family: Family

    # Any YOLO family.
    depth: float = Field(1.0, gt=0, le=4)
    width: float = Field(1.0, gt=0, le=4)
    strides: tuple[int, ...] = (8, 16, 32)
    box_loss: BoxLoss = "ciou"
    loss_per_match: bool = False
    head: Literal["anchors", "points"] = "anchors"
    anchors_per_level: int = Field(3, ge=1, le=9)
    timm_backbone: str | None = Field(None, pattern=r"^\w[\w.]*$")  # a plain name: timm would fetch a URL or repo
    cam: bool = False
    mrefe: bool = False
    user_blocks: tuple[str, ...] = ()
    slim: bool = False

    # YOLOv5's own backbone.
    stem: Literal["halving", "patches"] = "halving"
    bottleneck: Literal["plain", "hornet", "convnext"] = "plain"
    se_inside: bool = False
    se_outside: bool = False
    eca: bool = False
    separable: bool = False
    deformable: bool = False

    # The rest of YOLOv5.
    csp: Literal["c3", "c2f"] = "c3"
    pyramid: Literal["sppf", "sppcspc-group"] = "sppf"
    neck: Literal["pan", "nhn"] = "pan"
    upsampling: Literal["nearest", "deconvolution"] = "nearest"
    fusion: Literal["concatenate", "add"] = "concatenate"

    @property
    def is_yolo(self) -> bool:
        return self.family in YOLO_FAMILIES

    @property
    def anchor_count(self) -> int:
        """How many anchor sizes the model takes. torchvision's detectors bring their own."""
        return self.anchors_per_level * len(self.strides) if self.is_yolo and self.head == "anchors" else 0

    @property
    def is_static(self) -> bool:
        """Whether it is known to run the same operations on every input of a shape. Other people's layers may not."""
        return self.is_yolo and not self.timm_backbone and not self.user_blocks

    @property
    def fixed_input(self) -> int | None:
        """The side of the square to which the model shrinks whatever it is given."""
        return 300 if self.family == "ssd" else None

    def channels(self, stride: int) -> int:
        """The width of the backbone's features at `stride`."""
        at_full_width = (16 if self.family == "yolov4-tiny" else 32) * min(stride, 16 if self.slim else stride)
        return math.ceil(at_full_width * self.width / 8) * 8

    def repeats(self, at_full_depth: int) -> int:
        return max(round(at_full_depth * self.depth), 1)

    def changed(self, *families: Family, **fields: Any) -> Self:
        """A copy with other `fields`, provided that the model is of one of `families` and the result is coherent."""
        if self.family not in families:
            raise ModelError(f"it is for {', '.join(families)} models, and this one is {self.family}")
        spec = self.model_validate(self.model_dump() | fields)
        alters_backbone = (spec.se_inside, spec.se_outside, spec.eca, spec.separable, spec.deformable)
        if spec.timm_backbone and (any(alters_backbone) or spec.bottleneck != "plain"):
            raise ModelError("a timm backbone replaces the layers that another of the changes alters")
        if spec.loss_per_match and spec.head == "points":
            raise ModelError("Zhao's loss counts matched anchors, and a point head has none")
        if spec.deformable and spec.bottleneck != "plain":
            raise ModelError(f"{spec.bottleneck} blocks have no 3x3 convolution to make deformable")
        if self.bottleneck not in ("plain", spec.bottleneck):
            raise ModelError(f"the backbone's bottlenecks are already replaced by {self.bottleneck} blocks")
        return spec


Change = Callable[[ModelSpec], ModelSpec]


class LossConfig(BaseModel):
    """Weights of the loss terms, where they differ from the model's own."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    box: float | None = Field(None, ge=0)
    objectness: float | None = Field(None, ge=0)
    classification: float | None = Field(None, ge=0)
    # How far a box's sides may differ from those of an anchor that learns it. YOLOv5 cannot stretch one further.
    anchor_ratio: float = Field(4.0, gt=1, le=4)
    positives: int = Field(8, ge=1, le=18)  # the most cells of a point head that learn one box

    def weight(self, term: str, default: float = 1.0) -> float:
        """The weight that is set for the loss term of this name, or else `default`."""
        given = getattr(self, term, None)
        return default if given is None else given
