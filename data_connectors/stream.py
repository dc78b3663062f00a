"""The endless stream of training samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from data_connectors.augment import geometry
from data_connectors.augment.config import AugmentConfig
from data_connectors.augment.photometric import Photometric
from data_connectors.cache import Frame, FrameCache
from data_connectors.dataset import Boxes, Record
from data_connectors.errors import ImageError
from data_connectors.framing import Framing
from data_connectors.images import BACKGROUND, Pixels
from data_connectors.storage import Store

# A mosaic's partners come from the lead image's block of the shuffled order, so a small cache serves them.
_BLOCK = 64
_ORDER, _SAMPLE = range(2)  # keeps the two uses of a seed apart


@dataclass(frozen=True, slots=True)
class Sample:
    pixels: Pixels
    boxes: Boxes
    labels: NDArray[np.int64]
    ignored_boxes: Boxes
    unreadable: tuple[str, ...]  # images whose tiles were left blank


class SampleStream:
    """A sample depends on the seed and its position, and on nothing else.

    In each epoch every image leads one sample, in a new order.
    """

    def __init__(
        self,
        store: Store,
        records: Sequence[Record],
        framing: Framing,
        augment: AugmentConfig,
        seed: int,
        cache_bytes: int = 2 << 30,
    ) -> None:
        self.records = records
        self.framing = framing
        self.augment = augment
        self.seed = seed
        self._cache = FrameCache(store, framing.scaling, cache_bytes)
        self._photometric = Photometric(augment)
        self._orders: LRUCache[int, NDArray[np.int64]] = LRUCache(2)

    def samples(self, positions: Sequence[int]) -> list[Sample]:
        generators = [np.random.default_rng([self.seed, _SAMPLE, position]) for position in positions]
        sources = [self._sources(position, rng) for position, rng in zip(positions, generators, strict=True)]
        self._cache.prefetch(record for records in sources for record in records)
        return [self._compose(records, rng) for records, rng in zip(sources, generators, strict=True)]

    def _sources(self, position: int, rng: np.random.Generator) -> list[Record]:
        epoch, place = divmod(position, len(self.records))
        if epoch not in self._orders:
            self._orders[epoch] = np.random.default_rng([self.seed, _ORDER, epoch]).permutation(len(self.records))
        order = self._orders[epoch]
        chosen = order[place : place + 1]
        if rng.random() < self.augment.mosaic_chance and self.augment.mosaic != "none":
            start = place - place % _BLOCK
            chosen = rng.permutation(np.append(chosen, rng.choice(order[start : start + _BLOCK], 3)))
        return [self.records[index] for index in chosen]

    def _compose(self, records: list[Record], rng: np.random.Generator) -> Sample:
        width, height, is_mosaic = self.framing.width, self.framing.height, len(records) > 1
        canvas = np.empty((height, width, 3), np.uint8)
        boxes, labels, ignored, unreadable = [np.empty((0, 4))], [np.empty(0, np.int64)], [np.empty((0, 4))], []
        tiles = geometry.lay_out(width, height, len(records), rng)
        scales = geometry.draw_scales(len(records), self.augment, rng)
        for record, tile, scale in zip(records, tiles, scales, strict=True):
            try:
                frame = self._cache.frame(record)
            except ImageError:
                canvas[tile.top : tile.bottom, tile.left : tile.right] = BACKGROUND
                unreadable.append(record.key)
                continue
            placement = self._place(frame, tile, scale, is_mosaic, rng)
            geometry.paint(canvas, tile, frame.pixels, placement)
            moved, shows, shows_enough = geometry.move_boxes(frame.boxes, tile, placement)
            taught = shows_enough & ~record.ignored
            boxes.append(moved[taught])
            labels.append(record.labels[taught])
            ignored.append(moved[shows & ~taught])
        pixels = self._photometric(canvas, is_mosaic, seed=int(rng.integers(1 << 62)))
        return Sample(pixels, np.concatenate(boxes), np.concatenate(labels), np.concatenate(ignored), tuple(unreadable))

    def _place(
        self, frame: Frame, tile: geometry.Tile, scale: geometry.Pair, is_mosaic: bool, rng: np.random.Generator
    ) -> geometry.Placement:
        if self.framing.windows:
            return geometry.place_window(frame, tile, scale, self.augment.near_objects, rng)
        if is_mosaic:
            return geometry.place_at_joint(frame, tile, scale)
        return geometry.place_whole(frame, tile, scale, self.augment.shift, rng)
