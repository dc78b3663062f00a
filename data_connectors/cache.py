from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from cachetools import LRUCache

from data_connectors.dataset import Boxes, Record
from data_connectors.framing import Scaling
from data_connectors.images import Pixels, decode, resize
from data_connectors.storage import Store


@dataclass(frozen=True, slots=True)
class Frame:
    """An image and its boxes at the scale that the model sees."""

    record: Record
    pixels: Pixels
    boxes: Boxes


class FrameCache:
    """The most recently used frames, and the files they came from, within a bound on memory."""

    def __init__(self, store: Store, scaling: Scaling, max_bytes: int) -> None:
        self.store = store
        self.scaling = scaling
        self._files: LRUCache[str, bytes] = LRUCache(max_bytes // 4, getsizeof=len)
        self._frames: LRUCache[str, Frame] = LRUCache(max_bytes * 3 // 4, getsizeof=_size)

    def prefetch(self, records: Iterable[Record]) -> None:
        missing = list(
            {record.key for record in records if record.key not in self._frames and record.key not in self._files}
        )
        for key, content in zip(missing, self.store.map(self.store.read, missing), strict=True):
            if len(content) <= self._files.maxsize:
                self._files[key] = content

    def frame(self, record: Record) -> Frame:
        if record.key in self._frames:
            return self._frames[record.key]
        original = decode(self._files.get(record.key) or self.store.read(record.key))
        pixels = resize(original, self.scaling.for_frame(record.width, record.height))
        stretch = np.array(pixels.shape[1::-1]) / original.shape[1::-1]
        frame = Frame(record, pixels, record.boxes * np.tile(stretch, 2))
        if _size(frame) <= self._frames.maxsize:
            self._frames[record.key] = frame
        return frame


def _size(frame: Frame) -> int:
    return frame.pixels.nbytes
