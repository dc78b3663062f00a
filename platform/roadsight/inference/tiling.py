"""Search a frame of any size in bounded memory."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from model_defs.detector import Candidates
from model_defs.spec import LARGEST_STRIDE
from roadsight.inference.preprocessing import round_up

# Two tiles place one object a little differently, so each claims this many pixels of the other's part. NMS then
# keeps one of the two boxes, where a sharp border could lose both.
_SLACK = 8


class Tiles(NamedTuple):
    side: int  # at most
    margin: int  # seen around a tile's own part, so that an object centred in that part is seen whole
    is_fixed: bool  # the network shrinks what it is given to one size, so every tile must be as large


class Span(NamedTuple):
    """A tile along one axis: what it shows, and the centres that it answers for."""

    shown: slice
    first: float
    last: float


def search_in_tiles(search: Callable[[Tensor], Candidates], pixels: Tensor, tiles: Tiles) -> Candidates:
    """The candidates in (batch, height, width, 3) pixels. All tiles have one shape, and lie on the network's grid."""
    height, width = pixels.shape[1:3]
    if (max(height, width) if tiles.is_fixed else math.sqrt(height * width)) <= tiles.side:
        return search(pixels)
    parts = []
    for rows, columns in itertools.product(spans(height, tiles), spans(width, tiles)):
        found = search(pixels[:, rows.shown, columns.shown])
        boxes = found.boxes + found.boxes.new_tensor([columns.shown.start, rows.shown.start] * 2)
        x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).unbind(dim=1)
        is_own = (x >= columns.first) & (x <= columns.last) & (y >= rows.first) & (y <= rows.last)
        parts.append(found._replace(boxes=boxes).take(is_own.nonzero()[:, 0]))
    return Candidates.joined(parts)


def spans(length: int, tiles: Tiles) -> list[Span]:
    """Cover one axis of a frame with as few overlapping tiles as will do."""
    overlap = 2 * tiles.margin
    count = max(math.ceil((length - overlap) / (tiles.side - overlap)), 1)
    side = min(tiles.side if tiles.is_fixed else round_up((length + (count - 1) * overlap) / count), length)
    cells = (length - side) // LARGEST_STRIDE
    starts = [cells * place // max(count - 1, 1) * LARGEST_STRIDE for place in range(count)]
    borders = [
        -math.inf,
        *((start + side + following) / 2 for start, following in itertools.pairwise(starts)),
        math.inf,
    ]
    return [
        Span(slice(start, start + side), first - _SLACK, last + _SLACK)
        for start, (first, last) in zip(starts, itertools.pairwise(borders), strict=True)
    ]
