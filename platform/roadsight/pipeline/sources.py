"""Where pictures come from."""

import functools
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple

from data_connectors.errors import ImageError
from data_connectors.images import Pixels
from data_connectors.storage import Address, Store
from data_connectors.video import DecoderProcess, VideoReader, is_video
from roadsight.errors import RoadsightError
from roadsight.inference.sources import list_source, read_images


class Picture(NamedTuple):
    """An image, or a frame of a video."""

    name: str
    pixels: Pixels
    frame: int | None = None
    seconds: float | None = None


class Source(ABC):
    """Gives pictures in order, once. What cannot be decoded is passed over."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []  # each with its cause

    @property
    @abstractmethod
    def total(self) -> int:
        """How many pictures are expected. A video's is an estimate."""

    @abstractmethod
    def __iter__(self) -> Iterator[Picture]: ...

    def close(self) -> None:  # noqa: B027
        """End any process, and delete any download."""


class ImageSource(Source):
    """The image files `keys` of a store."""

    def __init__(self, store: Store, keys: Sequence[str]) -> None:
        super().__init__()
        self.store = store
        self.keys = keys

    @property
    def total(self) -> int:
        return len(self.keys)

    def __iter__(self) -> Iterator[Picture]:
        for key, pixels in read_images(self.store, self.keys):
            if isinstance(pixels, ImageError):
                self.unreadable.append(f"{key}: {pixels}")
            else:
                yield Picture(key, pixels)


class VideoSource(Source):
    """Every `every`th frame of a video file. The decoder starts at once, and the file is fetched on first use."""

    def __init__(self, store: Store, key: str, every: int = 1) -> None:
        super().__init__()
        self._store, self._key, self._every = store, key, every
        self._stack = ExitStack()
        self._decoder = self._stack.enter_context(closing(DecoderProcess()))

    @functools.cached_property
    def _video(self) -> VideoReader:
        try:
            return VideoReader(self._stack.enter_context(self._store.on_disk(self._key)), self._decoder)
        except ImageError as error:
            raise RoadsightError(f"{self._store.locate(self._key)}: {error}") from error

    @property
    def total(self) -> int:
        return math.ceil(self._video.claimed_frames / self._every)

    @property
    def rate(self) -> float:
        """Of the frames that it gives, in a second."""
        return self._video.rate / self._every

    def __iter__(self) -> Iterator[Picture]:
        try:
            for frame in self._video.frames(self._every):
                yield Picture(self._key, frame.pixels, frame.number, frame.seconds)
        except ImageError as error:
            self.unreadable.append(f"{self._key}: {error}")

    def close(self) -> None:
        self._stack.close()


def open_source(address: Address, every: int = 1) -> Source:
    """Open an image, a video, or a folder or S3 prefix of images. Of a video, take every `every`th frame."""
    store, keys = list_source(address)
    return VideoSource(store, keys[0], every) if is_video(os.fspath(address)) else ImageSource(store, keys)
