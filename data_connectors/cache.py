"""Decoded frames, loaded ahead of need and kept within a bound on memory."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from cachetools import LRUCache

from data_connectors.dataset import Record
from data_connectors.errors import ImageError
from data_connectors.images import Pixels, decode, resize, scaled_size
from data_connectors.input_config import Scaling
from data_connectors.storage import Store
from data_connectors.storage.node_cache import read_cached

MEMORY_BYTES = 2 << 30

_THREADS = 16


class Source(NamedTuple):
    """An image at the scale that the model sees."""

    key: str
    version: str
    scale: float
    width: int
    height: int

    @property
    def bytes(self) -> int:
        return 3 * self.width * self.height


def source_of(record: Record, scaling: Scaling) -> Source:
    """Name the frame that a record gives under `scaling`: its file, version and scaled size."""
    scale = scaling.for_frame(record.width, record.height)
    return Source(record.key, record.version, scale, *scaled_size(record.width, record.height, scale))


class FrameCache[Frame]:
    """The most recently used frames of one store. Runs that train in one process share it; one thread may use it."""

    def __init__(self, store: Store, keep: Callable[[Pixels], Frame], max_bytes: int = MEMORY_BYTES) -> None:
        """`keep` puts a decoded frame in the form, or on the device, that its user wants."""
        self.store = store
        self.max_bytes = max_bytes
        self._keep = keep
        self._loaders = ThreadPoolExecutor(_THREADS, "frames")
        self._frames: LRUCache[Source, tuple[int, Future[Frame | None]]] = LRUCache(max_bytes, lambda entry: entry[0])

    def request(self, sources: Iterable[Source]) -> list[Future[Frame | None]]:
        """Start on those that are not at hand. An image that cannot be decoded gives None."""
        futures = []
        for source in sources:
            if (entry := self._frames.get(source)) is None:
                entry = min(source.bytes, self.max_bytes), self._loaders.submit(self._load, source)
                self._frames[source] = entry
            futures.append(entry[1])
        return futures

    def forget(self) -> None:
        """Drop every frame, and with them every failure to load one."""
        self._frames.clear()

    def close(self) -> None:
        self._loaders.shutdown(cancel_futures=True)
        self.forget()

    def _load(self, source: Source) -> Frame | None:
        try:
            pixels = resize(decode(read_cached(self.store, source.key, source.version)), source.scale)
        except ImageError:
            return None
        # Labels that were drawn on a picture of another size would teach the wrong pixels.
        return self._keep(pixels) if pixels.shape[:2] == (source.height, source.width) else None
