"""The scale at which a model sees frames, and how much of a frame one training sample shows."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from data_connectors.records import Boxes, Columns, Record

_GRID = 32  # sample sides are multiples of a network's largest stride
SMALL_OBJECT = 16  # frames shrink until the smallest objects are about this many pixels across
MIN_FRAME = 320
MIN_WINDOW = 256
_ROOM_AROUND_OBJECTS = 1.5


class Scaling(BaseModel):
    """Frames are resized by a fixed `factor`, or to a fixed `long_side` where that is set."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    factor: float = Field(1.0, gt=0, le=1)
    long_side: int | None = Field(None, gt=0)

    def for_frame(self, width: int, height: int) -> float:
        return self.long_side / max(width, height) if self.long_side else self.factor


class InputConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    scaling: Scaling
    width: int
    height: int
    windows: bool  # samples are cut from anywhere in a frame; otherwise frames are laid out whole


class Sizes(BaseModel):
    """How large a dataset's frames and objects are, in its own pixels, leaving out the rare extremes."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    frame: float = Field(gt=0)  # the long side
    smallest: float = Field(gt=0)  # the root of the area
    largest: float = Field(gt=0)  # the long side


def measure_sizes(records: Sequence[Record]) -> Sizes:
    """Measure the frames and objects from which the input's scale is chosen."""
    columns = Columns.of(records)
    objects = _object_sizes(columns, Scaling())
    frame = np.quantile(columns.sizes.max(axis=1), 0.9)
    return Sizes(frame=round(frame), smallest=round(_smallest(objects), 2), largest=round(_largest(objects), 2))


def whole_frames(image_size: int) -> InputConfig:
    """The input for training on whole frames, resized to a long side of `image_size`."""
    side = _on_grid(image_size)
    return InputConfig(scaling=Scaling(long_side=image_size), width=side, height=side, windows=False)


def fit_windows(records: Sequence[Record], image_size: int | None = None, window: int | None = None) -> InputConfig:
    """The smallest scale that keeps the small objects, and the smallest window that holds the large ones."""
    columns = Columns.of(records)
    frame = np.median(columns.sizes, axis=0)
    scaling = Scaling(long_side=image_size)
    if image_size is None:
        small = _smallest(_object_sizes(columns, scaling))
        factor = max(SMALL_OBJECT / small, MIN_FRAME / frame.max())
        scaling = Scaling(factor=round(factor, 3) if factor < 0.8 else 1.0)  # a slight shrink only blurs
    frame = frame * scaling.for_frame(*frame)
    if window is not None:
        return InputConfig(scaling=scaling, width=_on_grid(window), height=_on_grid(window), windows=True)

    large = _largest(_object_sizes(columns, scaling))
    side = max(_ROOM_AROUND_OBJECTS * large, MIN_WINDOW)
    if scaling.factor < 1 and large >= frame.min() / 2:
        # Objects fill the frame, so their size follows the frame's and not the camera's resolution.
        scaling = Scaling(long_side=round(frame.max()))
    width, height = (_on_grid(min(side, length)) for length in frame)
    return InputConfig(scaling=scaling, width=width, height=height, windows=True)


def object_sizes(records: Sequence[Record], scaling: Scaling) -> Boxes:
    """The (width, height) of every object as the model sees it."""
    return _object_sizes(Columns.of(records), scaling)


def _object_sizes(columns: Columns, scaling: Scaling) -> Boxes:
    factors = columns.for_each_box(np.array([scaling.for_frame(*size) for size in columns.sizes.tolist()]))
    sizes = (columns.boxes[:, 2:] - columns.boxes[:, :2]) * factors[:, None]
    return sizes.compress(~columns.ignored, axis=0)


def _smallest(objects: Boxes) -> float:
    return float(np.quantile(np.sqrt(np.multiply(*objects.T)), 0.02))


def _largest(objects: Boxes) -> float:
    return float(np.quantile(np.maximum(*objects.T), 0.99))


def _on_grid(length: float) -> int:
    # Two cells at least: batch norm needs more than one value for each channel.
    return max(math.ceil(length / _GRID), 2) * _GRID
