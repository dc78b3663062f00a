"""Read video files."""

from __future__ import annotations

import mmap
import os
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_connectors import video_decoder
from data_connectors.errors import ImageError
from data_connectors.images import MAX_PIXELS, Pixels
from data_connectors.stretching import to_8_bits

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")


class Frame(NamedTuple):
    number: int  # from 0
    seconds: float
    pixels: Pixels


def is_video(key: str) -> bool:
    """Whether a name has a video's suffix."""
    return key.lower().endswith(VIDEO_SUFFIXES)


class DecoderProcess:
    """Our end of `video_decoder`. Starting one takes about 0.2 s, so it can be started early, and serve many videos."""

    def __init__(self) -> None:
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile("a+b"))
            self._shared_file = stack.enter_context(tempfile.TemporaryFile())
            self._connection, theirs = Pipe()
            stack.enter_context(self._connection)
            with theirs:
                handles = theirs.fileno(), self._shared_file.fileno()
                process = subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", video_decoder.__name__, *map(str, handles)],  # -u is for C too
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=self._log,
                    pass_fds=handles,
                    env=os.environ | video_decoder.ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                    start_new_session=True,  # Ctrl-C is for us to handle
                )
            stack.callback(process.wait)
            stack.callback(process.kill)
            self._end = weakref.finalize(self, stack.pop_all().close)
        self._shared: NDArray[Any] = np.empty(0, np.uint8)

    @property
    def is_running(self) -> bool:
        return self._end.alive

    def close(self) -> None:
        self._end()

    def tell(self, message: object) -> None:
        with suppress(ConnectionError):  # `answer` says why
            self._connection.send(message)

    def answer(self) -> Any:
        try:
            return self._connection.recv()
        except (EOFError, ConnectionError) as error:
            self._log.seek(max(self._log.seek(0, os.SEEK_END) - 200, 0))
            last_line = self._log.read().decode("ascii", "replace").strip().rpartition("\n")[2]
            self.close()
            raise ImageError(f"the decoder stopped: {last_line or 'it was killed'}") from error

    def pixels(self, shape: tuple[int, ...], dtype: str) -> Pixels:
        """A copy of the frame that the process has just announced."""
        if (self._shared.shape, self._shared.dtype.str) != (shape, dtype):
            self._shared = np.ndarray(shape, dtype, mmap.mmap(self._shared_file.fileno(), 0))
        return to_8_bits(self._shared) if self._shared.ndim == 2 else self._shared.copy()


class VideoReader:
    def __init__(self, path: Path, decoder: DecoderProcess | None = None) -> None:
        """`decoder` stays open for another video if this one is read to its end."""
        self._decoder = decoder or DecoderProcess()
        self._decoder.tell(str(path.absolute()))
        is_open, area, rate, frames = self._decoder.answer()
        if not is_open or area > MAX_PIXELS:
            self._decoder.close()
            too_large = f"its frames have more than {MAX_PIXELS:,} pixels"
            raise ImageError(too_large if is_open else "not a video that can be decoded")
        self.rate: float = rate
        self.claimed_frames: int = frames  # an estimate, or 0

    def frames(self, every: int = 1) -> Iterator[Frame]:
        """The upright frames whose numbers are multiples of `every`. Frames that damage took keep their numbers.

        A video that is damaged or cut short raises after its last frame.
        """
        self._decoder.tell(every)
        self._decoder.tell("next")
        while isinstance(answer := self._decoder.answer(), tuple):
            number, seconds, shape, dtype = answer
            pixels = self._decoder.pixels(shape, dtype)
            self._decoder.tell("next")
            yield Frame(number, seconds, pixels)
        if answer:
            raise ImageError(answer)
