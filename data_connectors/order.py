"""Which images each sample draws on.

Images pass in a shuffled order through a small pool, and a sample takes all its tiles from the pool. An image is
therefore fetched and decoded once in a pass, however many tiles show it.
"""

from collections.abc import Sequence

import numpy as np
from cachetools import LRUCache
from pydantic import BaseModel, ConfigDict, PositiveInt

from data_connectors.augment.draws import Floats
from data_connectors.augment.geometry import Whole
from data_connectors.cache import MEMORY_BYTES, source_of
from data_connectors.dataset import Record
from data_connectors.input_config import InputConfig

MIN_POOL, MAX_POOL = 4, 64
_POOL_BYTES = MEMORY_BYTES // 4
MAX_SAMPLES_PER_IMAGE = 32
_SHOWN_FRACTION = 0.25  # of a large frame's area, each time that it is decoded
_MEASURED_RECORDS = 1000


class SamplerConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    pool: PositiveInt = MAX_POOL
    samples_per_image: PositiveInt = 1  # cut before the pool moves on by one image


def choose_sampler(records: Sequence[Record], input_config: InputConfig, samples: int | None) -> SamplerConfig:
    """Frames too large to keep in memory give many windows each, so long as the run's `samples` reach them all."""
    some = range(0, len(records), max(len(records) // _MEASURED_RECORDS, 1))
    frame_bytes = np.mean([source_of(records[index], input_config.scaling).bytes for index in some])
    if frame_bytes * len(records) <= MEMORY_BYTES:
        return SamplerConfig()
    pool = int(np.clip(_POOL_BYTES // frame_bytes, MIN_POOL, MAX_POOL))
    windows = min(
        int(_SHOWN_FRACTION * frame_bytes / (3 * input_config.width * input_config.height)), MAX_SAMPLES_PER_IMAGE
    )
    return SamplerConfig(
        pool=pool, samples_per_image=max(min(windows, samples // len(records)) if samples else windows, 1)
    )


class Order:
    def __init__(self, images: int, sampler: SamplerConfig, seed: int) -> None:
        self.images = images
        self.sampler = sampler
        self.seed = seed
        self._pool = min(sampler.pool, images)
        self._passes: LRUCache[int, Whole] = LRUCache(256 if images < 256 else 4)

    def choose(self, positions: range, chances: Floats, leads: Whole) -> Whole:
        """An image for each of the (samples, tiles) `chances`. Each sample's lead tile gets the pool's oldest."""
        places = (chances * self._pool).astype(np.int64)
        if self.sampler.samples_per_image == 1:  # so that each image leads one sample in a pass
            places[np.arange(len(leads)), leads] = 0
        return self._at(np.array(positions)[:, None] // self.sampler.samples_per_image + places)

    def turns(self, position: int) -> range:
        """The places in the endless order that make up the pool at `position`."""
        first = position // self.sampler.samples_per_image
        return range(first, first + self._pool)

    def images_at(self, turns: range) -> list[int]:
        return self._at(np.array(turns, dtype=np.int64)).tolist()

    def _at(self, turns: Whole) -> Whole:
        passes, places = np.divmod(turns, self.images)
        images = np.empty_like(turns)
        for number in np.unique(passes).tolist():
            if number not in self._passes:
                self._passes[number] = np.random.default_rng([self.seed, number]).permutation(self.images)
            images[passes == number] = self._passes[number][places[passes == number]]
        return images
