"""The process that decodes videos for `data_connectors.video`.

OpenCV passes on none of FFmpeg's errors. They go only to a process's output, so decoding has a process of its own,
which reads that output back. Pixels reach the parent through a file that both map.
"""

import mmap
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from data_connectors.video_timeline import Timeline

ENVIRONMENT = {
    # Plain containers only: a playlist that poses as a video would have FFmpeg open other files.
    # With sortdts an AVI is read by its index, so that the frames after a damaged one keep their times.
    "OPENCV_FFMPEG_CAPTURE_OPTIONS": "format_whitelist;mov,avi,matroska,mpeg,mpegts,asf,flv,h264,hevc|fflags;+sortdts",
    "OPENCV_FFMPEG_LOGLEVEL": "32",  # down to notices, which is where concealed errors are
    "OPENCV_LOG_LEVEL": "SILENT",
    "OPENCV_FOR_THREADS_NUM": "1",  # they would spin between frames; FFmpeg keeps its own
    "OPENBLAS_NUM_THREADS": "1",  # starting its threads would only delay the first frame
}

_LOG_LINE = re.compile(r"\[OPENCV:FFMPEG:(\d+)\] ([ -Z\\-~][ -~]*)")
_USUAL_RATE = 25.0  # for a video that states none
_UNKNOWN_LENGTH = 1 << 30  # what an AVI states if it was written to a pipe
MAX_FAILED_READS = 1000  # in a row: OpenCV answers the same for a damaged frame as for the end
_GREY_16 = int.from_bytes(b"Y1\0\x10", "little")


class _Decoder:
    def __init__(self, parent: Connection, shared_file: int) -> None:
        self._parent, self._shared_file = parent, shared_file
        self._shared: NDArray[Any] = np.empty(0, np.uint8)
        self._retrieved: NDArray[Any] | None = None
        self._log_read = 0

    def serve(self) -> None:
        """For each path, send what it claims. Given `every`, send frames as they are asked for, then any fault."""
        while True:
            path = self._parent.recv()
            video = cv2.VideoCapture(path, cv2.CAP_FFMPEG)
            video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            if video.get(cv2.CAP_PROP_CODEC_PIXEL_FORMAT) == _GREY_16:
                video.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # a thermal camera's counts, for the parent to stretch
            rate = rate if (rate := video.get(cv2.CAP_PROP_FPS)) > 0 else _USUAL_RATE
            frames = round(count) if 0 < (count := video.get(cv2.CAP_PROP_FRAME_COUNT)) < _UNKNOWN_LENGTH else 0
            area = video.get(cv2.CAP_PROP_FRAME_WIDTH) * video.get(cv2.CAP_PROP_FRAME_HEIGHT)
            self._parent.send((video.isOpened(), area, rate, frames))
            every = self._parent.recv()

            # FFmpeg reports no error for an AVI that stops between two frames, but its header counts them.
            timeline = Timeline(rate, frames if _is_avi(path) else 0)
            self._pass_log(timeline, while_opening=True)
            for _ in self._grabbed(video, timeline):
                if timeline.number % every == 0:
                    self._send_frame(video, timeline)
            video.release()
            self._pass_log(timeline)
            self._parent.recv()
            self._parent.send(timeline.fault())

    def _grabbed(self, video: cv2.VideoCapture, timeline: Timeline) -> Iterator[None]:
        failures = 0
        while failures < MAX_FAILED_READS and not timeline.is_lost:
            is_grabbed = video.grab()
            self._pass_log(timeline)
            failures = 0 if is_grabbed else failures + 1
            if is_grabbed and timeline.place(
                video.get(cv2.CAP_PROP_POS_MSEC) / 1000, is_keyframe=video.get(cv2.CAP_PROP_FRAME_TYPE) == ord("I")
            ):
                yield

    def _send_frame(self, video: cv2.VideoCapture, timeline: Timeline) -> None:
        is_whole, pixels = video.retrieve(self._retrieved)
        if not is_whole:
            raise RuntimeError(f"frame {timeline.number} cannot be converted to RGB")
        self._retrieved = pixels
        self._parent.recv()  # it is done with the frame before
        if (self._shared.shape, self._shared.dtype) != (pixels.shape, pixels.dtype):
            with open(self._shared_file, "r+b", closefd=False) as file:
                file.seek(0)
                file.write(pixels.data)  # on a full disk this raises, where writing to the map would crash
            self._shared = np.ndarray(pixels.shape, pixels.dtype, mmap.mmap(self._shared_file, pixels.nbytes))
        if pixels.ndim == 3:
            cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=self._shared)
        else:
            self._shared[:] = pixels
        self._parent.send((timeline.number, timeline.seconds, pixels.shape, pixels.dtype.str))

    def _pass_log(self, timeline: Timeline, while_opening: bool = False) -> None:
        log = sys.stdout.fileno()
        if unread := os.fstat(log).st_size - self._log_read:
            lines = os.pread(log, unread, self._log_read).rpartition(b"\n")[0]  # a thread may be writing the rest
            self._log_read += len(lines) + bool(lines)
            for level, message in _LOG_LINE.findall(lines.decode("ascii", "replace")):
                timeline.hear(int(level), message.strip(" ."), while_opening)


def _is_avi(path: str) -> bool:
    with Path(path).open("rb") as file:
        return file.read(4) == b"RIFF"


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):  # the parent is gone
        _Decoder(Connection(int(sys.argv[1])), int(sys.argv[2])).serve()
