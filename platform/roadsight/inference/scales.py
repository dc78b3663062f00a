"""The scales at which a frame is searched.

A frame like those of training is searched once, as they were. A much larger one may show more ground, so that shrinking
it would lose the objects, or show vehicles larger than any that the model knows. It is searched at the scale of
training, and again at ever coarser ones, which add only what is too large for the scale before.
"""

import math
from typing import NamedTuple

import torch

from data_connectors.images import MAX_PIXELS
from data_connectors.input_config import SMALL_OBJECT, Sizes
from model_defs.detector import Candidates
from roadsight.inference.card import DetectorConfig
from roadsight.inference.preprocessing import round_up
from roadsight.inference.tiling import Tiles

_YOLO_TILE = 2048
_TWO_STAGE_TILE = 1344  # Faster R-CNN proposes a fixed number of regions, whatever its input's size
_MUCH_LARGER = 1.5
_STEP = 3  # from one scale to the next
MAX_SHRINKING_IF_UNKNOWN = 4
_SURE_SCORE = 0.25
_LARGE_FRACTION = 0.2  # of a frame's short side
_INSIDE = 0.5  # of a box's area
_SEVERAL = 3


class Pass(NamedTuple):
    scale: float
    shortest: float  # the long side, in the frame's own pixels, of the smallest box that it adds


class Scales:
    def __init__(self, detector: DetectorConfig, tiles: bool | None = None) -> None:
        """`tiles` says whether to keep the scale of training in a much larger frame; None does if objects need it."""
        self._scaling, self._wanted = detector.scaling, tiles
        self._sizes = detector.sizes or Sizes(
            frame=detector.scaling.long_side or _YOLO_TILE,
            smallest=SMALL_OBJECT * MAX_SHRINKING_IF_UNKNOWN,
            largest=detector.context,
        )
        self._trained = self._scaling.for_frame(round(self._sizes.frame), 1)
        self._largest = self._sizes.largest * self._trained  # as the network sees it

        is_fixed = bool(detector.spec.fixed_input)
        side = round_up(detector.context) if is_fixed else _YOLO_TILE if detector.spec.is_yolo else _TWO_STAGE_TILE
        margin = min(0.75 * self._largest, side / 4)
        self.tiles = Tiles(side, min(max(round_up(margin), round_up(side / 32)), round_up(side / 4)), is_fixed)

    def for_frame(self, width: int, height: int) -> list[Pass]:
        """From the finest down."""
        usual = self._scaling.for_frame(width, height)
        if self._wanted is False or (self._wanted is None and not self._needs_more(usual, max(width, height))):
            return [Pass(usual, 0)]
        scale = max(min(self._trained, math.sqrt(MAX_PIXELS / (width * height))), usual)
        passes = [Pass(scale, 0)]
        # To a model that never sees frames shrunk, shrunken roofs look like vehicles. It adds only the very large.
        floor = 0 if self._scaling.long_side else _LARGE_FRACTION * min(width, height)
        while (known := max(self._largest, 2 * SMALL_OBJECT) / scale) < min(width, height):
            scale /= _STEP
            if known * _STEP > floor:
                passes.append(Pass(scale, max(known, floor)))
        return passes

    def _needs_more(self, usual: float, long_side: int) -> bool:
        keeps_its_scale = self._scaling.long_side is None
        loses_objects = self._sizes.smallest * usual < SMALL_OBJECT
        return long_side > _MUCH_LARGER * self._sizes.frame and (keeps_its_scale or loses_objects)


def merged(finer: Candidates, coarser: Candidates, shortest: float) -> Candidates:
    """Add the detections of a coarser pass that are `shortest` or longer, in the place of their parts.

    A large box around several surer ones is the ground that they stand on. It is left out, as is one found before.
    """
    large = coarser.take(((coarser.boxes[:, 2:] - coarser.boxes[:, :2]).amax(dim=1) >= shortest).nonzero()[:, 0])
    is_whole, is_part = (torch.zeros_like(found.scores, dtype=torch.bool) for found in (large, finer))
    areas = (finer.boxes[:, 2:] - finer.boxes[:, :2]).prod(dim=1)
    for place, (box, score, label, image) in enumerate(zip(*large, strict=True)):
        shared = (finer.boxes[:, 2:].minimum(box[2:]) - finer.boxes[:, :2].maximum(box[:2])).clamp(min=0).prod(dim=1)
        shared, is_surer, is_alike = shared * (finer.images == image), finer.scores >= score, finer.labels == label
        is_inside, covers_it = shared >= _INSIDE * areas, shared >= _INSIDE * (box[2:] - box[:2]).prod()
        is_whole[place] = (is_inside & is_surer).sum() < _SEVERAL and not (covers_it & is_surer & is_alike).any()
        if is_whole[place] and score >= _SURE_SCORE:
            is_part |= is_inside & is_alike & ~is_surer
    return Candidates.joined([finer.take((~is_part).nonzero()[:, 0]), large.take(is_whole.nonzero()[:, 0])])
