"""Where each source frame lands in a sample, for all the tiles of a batch at once.

A sample has one layer, or two with mixup, and a layer has four tiles. Without Mosaic the first covers it all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_connectors.augment.config import AugmentConfig
from data_connectors.augment.draws import Draws, Floats
from data_connectors.dataset import Boxes

Flags = NDArray[np.bool_]
Whole = NDArray[np.int64]

LAYERS, TILES = 2, 4

# Less of an object than this is learnt neither as an object nor as background.
MIN_VISIBLE_FRACTION = 0.4
MIN_SIDE = 2.0
_IS_FAR = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], dtype=bool)  # which tiles lie right of the joint, and below it
_FLIP_MOSAIC = np.array([(-1.0, 1.0), (1.0, -1.0), (1.0, 1.0)])  # left-right, up-down or neither


class Spans(NamedTuple):
    """Upright rectangles. The last axis is x, y."""

    centre: Floats
    half: Floats

    @classmethod
    def between(cls, low: Floats | Whole, high: Floats | Whole) -> "Spans":
        return cls((low + high) / 2, (high - low) / 2)

    def mapped(self, linear: Floats) -> "Spans":
        """What encloses each rectangle after its own 2x2 matrix."""
        return Spans(np.einsum("nij,nj->ni", linear, self.centre), np.einsum("nij,nj->ni", np.abs(linear), self.half))

    def take(self, rows: Whole) -> "Spans":
        return Spans(self.centre[rows], self.half[rows])


def lay_out(size: tuple[int, int], is_mosaic: Flags, draws: Draws) -> Whole:
    """Each tile's left, top, right and bottom, as (samples, layers, tiles, 4)."""
    joint = ((0.5 + 0.25 * draws.signed(LAYERS, 1, 2)) * size).astype(np.int64)
    joint = np.where(is_mosaic[:, None, None, None], joint, size)
    return np.concatenate([np.where(_IS_FAR, joint, 0), np.where(_IS_FAR, size, joint)], axis=3)


def draw_linear(config: AugmentConfig, is_mosaic: Flags, draws: Draws) -> Floats:
    """Each tile's flips, zoom, shear and rotation, as (samples, layers, tiles, 2, 2)."""
    chances = draws.unit(LAYERS, TILES, 2)
    flips = np.where(chances < (config.flip_left_right, config.flip_up_down), -1.0, 1.0)
    if config.mosaic == "flip-mosaic":
        choice = chances[:, :, : TILES if config.flip_mosaic_scope == "tile" else 1, 0]
        flips = np.where(is_mosaic[:, None, None, None], _FLIP_MOSAIC[(3 * choice).astype(np.int64)], flips)
    zoom, angle, slant = draws.signed(3, LAYERS, TILES).swapaxes(0, 1)
    angle, slant = np.radians(config.rotate * angle), np.tan(np.radians(config.shear * slant))
    cos, sin = np.cos(angle), np.sin(angle)
    turned = np.stack([cos, cos * slant - sin, sin, sin * slant + cos], axis=-1).reshape(*angle.shape, 2, 2)
    return turned * (flips * (1 + config.zoom * zoom)[..., None])[..., None, :]


def place_windows(tiles: Spans, frames: Spans, subjects: Spans, chances: Floats) -> Floats:
    """Offsets that put each subject anywhere in its tile, with as little as possible left uncovered by the frame."""
    offsets = tiles.centre - subjects.centre + chances * (tiles.half - subjects.half)
    centred, play = tiles.centre - frames.centre, np.abs(tiles.half - frames.half)
    return offsets.clip(centred - play, centred + play)


def place_whole(tiles: Spans, frames: Spans, shifts: Floats) -> Floats:
    """Offsets that put each frame near the middle of a lone tile."""
    return tiles.centre - frames.centre + 2 * shifts * tiles.half


def place_at_joint(tiles: Spans, frames: Spans, quadrants: Whole) -> Floats:
    """Offsets that put a corner of each frame on the point where a mosaic's tiles meet."""
    return tiles.centre - frames.centre + np.where(_IS_FAR[quadrants], 1, -1) * (frames.half - tiles.half)


def cut_boxes(boxes: Spans, offsets: Floats, tiles: Whole) -> tuple[Boxes, Flags, Flags]:
    """The boxes in sample pixels, cut to their tiles; which of them show at all; and which show enough to learn."""
    centre = boxes.centre + offsets
    low, high = (corner.clip(tiles[:, :2], tiles[:, 2:]) for corner in (centre - boxes.half, centre + boxes.half))
    width, height = (high - low).T
    area, whole_area = width * height, 4 * boxes.half[:, 0] * boxes.half[:, 1]
    enough = (area >= MIN_VISIBLE_FRACTION * whole_area) & (np.minimum(width, height) >= MIN_SIDE)
    return np.concatenate([low, high], axis=1), area > 0, enough
