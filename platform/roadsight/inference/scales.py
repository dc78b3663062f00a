"""The scales at which a frame is searched.

A frame like those of training is searched once, as they were. A much larger one may show more ground, so that shrinking
it would lose the objects, or show vehicles larger than any that the model knows. It is searched at the scale of
training, and again at ever coarser ones, which add only what is too large for the scale before.
"""

import math
from collections.abc import Sequence

import torch

from data_connectors.framing import SMALL_OBJECT, Sizes
from data_connectors.images import MAX_PIXELS
from model_defs.detector import Candidates
from roadsight.inference.card import Blueprint
from roadsight.inference.preprocessing import round_up
from roadsight.inference.tiling import Tiles

_YOLO_TILE = 2048
_TWO_STAGE_TILE = 1344  # Faster R-CNN proposes a fixed number of regions, whatever its input's size
_MUCH_LARGER = 1.5
_STEP = 3  # from one scale to the next
_MOST_SHRINKING_IF_UNKNOWN = 4
_SURE_SCORE = 0.25
_PART_INSIDE, _SMALLEST_PART = 0.8, 0.1  # shares of a part's area, and of the whole's long side


class Scales:
    def __init__(self, blueprint: Blueprint, tiles: bool | None = None) -> None:
        """`tiles` says whether to keep the scale of training in a much larger frame; None does if objects need it."""
        self._scaling, self._wanted = blueprint.scaling, tiles
        self._sizes = blueprint.sizes or Sizes(
            frame=blueprint.scaling.long_side or _YOLO_TILE,
            smallest=SMALL_OBJECT * _MOST_SHRINKING_IF_UNKNOWN,
            largest=blueprint.context,
        )
        self._trained = self._scaling.for_frame(round(self._sizes.frame), 1)
        self._largest = self._sizes.largest * self._trained  # as the network sees it

        is_fixed = bool(blueprint.spec.fixed_input)
        side = round_up(blueprint.context) if is_fixed else _YOLO_TILE if blueprint.spec.is_yolo else _TWO_STAGE_TILE
        margin = min(0.75 * self._largest, side / 4)
        self.tiles = Tiles(side, min(max(round_up(margin), round_up(side / 32)), round_up(side / 4)), is_fixed)

    def for_frame(self, width: int, height: int) -> list[float]:
        """From the finest down."""
        usual = self._scaling.for_frame(width, height)
        if self._wanted is False or (self._wanted is None and not self._needs_more(usual, max(width, height))):
            return [usual]
        scales = [max(min(self._trained, math.sqrt(MAX_PIXELS / (width * height))), usual)]
        while min(width, height) * scales[-1] > max(self._largest, SMALL_OBJECT * _STEP):
            scales.append(scales[-1] / _STEP)
        return scales

    def _needs_more(self, usual: float, long_side: int) -> bool:
        keeps_its_scale = self._scaling.long_side is None
        loses_objects = self._sizes.smallest * usual < SMALL_OBJECT
        return long_side > _MUCH_LARGER * self._sizes.frame and (keeps_its_scale or loses_objects)

    def too_large_for_finer(self, found: Candidates, scale: float) -> Candidates:
        """Of candidates in the frame's own pixels, those that the scale before `scale` may have missed."""
        return found.take((_long_sides(found) * scale * _STEP > self._largest).nonzero()[:, 0])


def without_parts(finer: Candidates, coarser: Sequence[Candidates]) -> Candidates:
    """Leave out what a finer scale made of the parts of a vehicle that a coarser one is sure of."""
    if not coarser:
        return finer
    wholes = Candidates.joined(coarser)
    is_part = torch.zeros_like(finer.scores, dtype=torch.bool)
    areas, sides = (finer.boxes[:, 2:] - finer.boxes[:, :2]).prod(dim=1), _long_sides(finer)
    for box, score, _, image in zip(*wholes.take((wholes.scores >= _SURE_SCORE).nonzero()[:, 0]), strict=True):
        shared = (finer.boxes[:, 2:].minimum(box[2:]) - finer.boxes[:, :2].maximum(box[:2])).clamp(min=0).prod(dim=1)
        is_large = sides >= _SMALLEST_PART * (box[2:] - box[:2]).max()
        is_part |= (shared >= _PART_INSIDE * areas) & is_large & (finer.scores < score) & (finer.images == image)
    return finer.take((~is_part).nonzero()[:, 0])


def _long_sides(found: Candidates) -> torch.Tensor:
    return (found.boxes[:, 2:] - found.boxes[:, :2]).amax(dim=1)
