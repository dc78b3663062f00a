"""Write video that browsers play: H.264 in MP4.

The encoder is our own, since OpenCV's wheels have none for H.264, and PyAV's link to x264 and x265, which are GPL.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import BinaryIO

import cv2
import numpy as np

from data_connectors.errors import StorageError
from data_connectors.images import Pixels, scaled_size
from data_connectors.video_writer.h264 import Encoder
from data_connectors.video_writer.mp4 import TICKS_PER_SECOND, Mp4File

MAX_SIDE, MAX_PIXELS = 4096, 4096 * 2176  # of what hardware decoders take
_KEYFRAME_INTERVAL = 120
MAX_TICKS = 2**31 - 1  # for one frame


@contextmanager
def _explained() -> Iterator[None]:
    """A bare OSError would be blamed on whichever other file the caller is writing."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write the video: {error.strerror}") from error


class VideoWriter:
    """Frames take the first one's size, with even sides and reduced to 4K at most."""

    def __init__(self, file: BinaryIO, rate: float) -> None:
        """`rate` only says how long the last frame lasts."""
        self._file, self._last_ticks = file, round(TICKS_PER_SECOND / rate)
        self._times: list[int] = []

    @_explained()
    def add(self, pixels: Pixels, seconds: float) -> None:
        if not self._times:
            self._size = _playable_size(pixels.shape[1], pixels.shape[0])
            self._encoder = encoder = Encoder(*self._size)
            self._mp4 = Mp4File(self._file, self._size, encoder.sequence_parameters(), encoder.picture_parameters())
        if pixels.shape[1::-1] != self._size:
            pixels = np.asarray(cv2.resize(pixels, self._size, interpolation=cv2.INTER_AREA))
        is_keyframe = len(self._times) % _KEYFRAME_INTERVAL == 0
        self._mp4.add(self._encoder.keyframe(pixels) if is_keyframe else self._encoder.next_frame(pixels), is_keyframe)
        self._times.append(round(seconds * TICKS_PER_SECOND))

    @_explained()
    def finish(self) -> None:
        """Make the file playable. It stays empty if there was no frame."""
        if self._times:
            durations = [later - earlier for earlier, later in pairwise(self._times)] + [self._last_ticks]
            self._mp4.finish([min(max(ticks, 1), MAX_TICKS) for ticks in durations])
            self._file.flush()


def _playable_size(width: int, height: int) -> tuple[int, int]:
    factor = min(1, MAX_SIDE / max(width, height), (MAX_PIXELS / (width * height)) ** 0.5)
    width, height = scaled_size(width, height, factor)
    return width + width % 2, height + height % 2
