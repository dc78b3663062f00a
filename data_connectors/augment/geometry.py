"""Where each source frame lands in a sample. A plain sample is one tile, and a mosaic is four."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from data_connectors.augment.config import AugmentConfig
from data_connectors.cache import Frame
from data_connectors.dataset import Boxes
from data_connectors.images import BACKGROUND, Pixels

Pair = NDArray[np.float64]  # x, y

# Less of an object than this is neither taught as an object nor as background.
_LEAST_VISIBLE_SHARE = 0.4
_LEAST_SIDE = 2.0


class Tile(NamedTuple):
    left: int
    top: int
    right: int
    bottom: int

    @property
    def size(self) -> Pair:
        return np.array([self.right - self.left, self.bottom - self.top], dtype=np.float64)


class Placement(NamedTuple):
    """A point of the frame lands at `point * scale + offset` in its tile. A negative scale flips."""

    scale: Pair
    offset: Pair


def lay_out(width: int, height: int, tiles: int, rng: np.random.Generator) -> list[Tile]:
    if tiles == 1:
        return [Tile(0, 0, width, height)]
    x, y = (int(side * rng.uniform(0.25, 0.75)) for side in (width, height))
    return [Tile(0, 0, x, y), Tile(x, 0, width, y), Tile(0, y, x, height), Tile(x, y, width, height)]


def draw_scales(tiles: int, config: AugmentConfig, rng: np.random.Generator) -> NDArray[np.float64]:
    """Each tile's signed zoom along x and y."""
    flips = np.where(rng.random((tiles, 2)) < (config.flip_left_right, config.flip_up_down), -1.0, 1.0)
    if tiles > 1 and config.mosaic == "flip-mosaic":
        choices = np.array([(-1.0, 1.0), (1.0, -1.0), (1.0, 1.0)])  # left-right, up-down or neither
        flips = choices[rng.integers(3, size=tiles if config.flip_mosaic_scope == "tile" else 1)]
    return flips * rng.uniform(1 - config.zoom, 1 + config.zoom, (tiles, 1))


def place_window(frame: Frame, tile: Tile, scale: Pair, near_objects: float, rng: np.random.Generator) -> Placement:
    """Show any part of the frame, or with the chance `near_objects` a part that holds one of its objects."""
    extent = _extent(frame, scale)
    spare = tile.size - extent
    objects = frame.boxes[~frame.record.ignored]
    if len(objects) and rng.random() < near_objects:
        box = objects[rng.integers(len(objects))].reshape(2, 2) * scale + _flip_offset(extent, scale)
        low, high = box.min(axis=0), box.max(axis=0)
        corner = rng.random(2) * (tile.size - (high - low)) - low
        corner = corner.clip(np.minimum(spare, 0), np.maximum(spare, 0))
    else:
        corner = rng.random(2) * spare
    return Placement(scale, corner + _flip_offset(extent, scale))


def place_whole(frame: Frame, tile: Tile, scale: Pair, shift: float, rng: np.random.Generator) -> Placement:
    """Put the frame near the middle of a lone tile."""
    extent = _extent(frame, scale)
    corner = (tile.size - extent) / 2 + rng.uniform(-shift, shift, 2) * tile.size
    return Placement(scale, corner + _flip_offset(extent, scale))


def place_at_joint(frame: Frame, tile: Tile, scale: Pair) -> Placement:
    """Put a corner of the frame on the point where a mosaic's four tiles meet."""
    extent = _extent(frame, scale)
    corner = np.where([tile.left == 0, tile.top == 0], tile.size - extent, 0)
    return Placement(scale, corner + _flip_offset(extent, scale))


def paint(canvas: Pixels, tile: Tile, pixels: Pixels, placement: Placement) -> None:
    """Warp the frame straight into its tile."""
    # OpenCV counts from pixel centres, and boxes from pixel corners.
    offset = placement.offset + (placement.scale - 1) / 2
    view = canvas[tile.top : tile.bottom, tile.left : tile.right]
    matrix = np.column_stack([np.diag(placement.scale), offset])
    cv2.warpAffine(pixels, matrix, view.shape[1::-1], dst=view, borderValue=(BACKGROUND,) * 3)


def move_boxes(boxes: Boxes, tile: Tile, placement: Placement) -> tuple[Boxes, NDArray[np.bool_], NDArray[np.bool_]]:
    """The boxes in sample pixels, cut to the tile; which of them show at all; and which show enough to learn."""
    points = boxes.reshape(-1, 2, 2) * placement.scale + placement.offset
    points.sort(axis=1)
    cut = points.clip(0, tile.size)
    size, whole_size = cut[:, 1] - cut[:, 0], points[:, 1] - points[:, 0]
    area = size.prod(axis=1)
    enough = (area >= _LEAST_VISIBLE_SHARE * whole_size.prod(axis=1)) & (size.min(axis=1) >= _LEAST_SIDE)
    return (cut + np.array([tile.left, tile.top])).reshape(-1, 4), area > 0, enough


def _extent(frame: Frame, scale: Pair) -> Pair:
    return np.abs(scale) * frame.pixels.shape[1::-1]


def _flip_offset(extent: Pair, scale: Pair) -> Pair:
    return extent * (scale < 0)
