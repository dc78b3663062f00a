from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from data_connectors.augment.transforms import Transform

Fraction = Annotated[float, Field(ge=0, le=1)]


class AugmentConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    mosaic: Literal["none", "mosaic", "flip-mosaic"] = "mosaic"
    mosaic_chance: Fraction = 0.8
    mosaic_until: Fraction = 1.0  # the fraction of the run after which Mosaic and mixup stop
    flip_mosaic_scope: Literal["tile", "whole"] = "tile"
    flip_mosaic_noise: Fraction = 0.02  # the largest standard deviation, as a fraction of full brightness
    mixup: Fraction = 0.0  # the chance that a second sample is blended in

    near_objects: Fraction = 0.85  # the chance that a window is placed on an object
    zoom: float = Field(0.2, ge=0, lt=1)
    shift: Fraction = 0.1  # whole frames only
    rotate: float = Field(0.0, ge=0, le=180)  # degrees either way
    shear: float = Field(0.0, ge=0, le=30)  # degrees either way
    flip_left_right: Fraction = 0.5
    flip_up_down: Fraction = 0.0

    hue: Fraction = 0.015
    saturation: Fraction = 0.15
    brightness: Fraction = 0.15
    contrast: Fraction = 0.2

    transforms: tuple[Transform, ...] = ()
