"""Read and write video files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import cv2
import numpy as np

from data_connectors.errors import DataError, ImageError
from data_connectors.images import MAX_PIXELS, Pixels

VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv", ".flv")

_FFMPEG_SETTINGS = {
    # Plain containers only: a playlist that poses as a video would have FFmpeg open other files.
    "OPENCV_FFMPEG_CAPTURE_OPTIONS": "format_whitelist;mov,avi,matroska,mpeg,mpegts,asf,flv,h264,hevc",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",  # we name a fault once; FFmpeg would for every packet
}
_LEAST_DECODED_SHARE = 0.95  # of the frames that a video claims: many containers only estimate that number
_USUAL_RATE = 25.0  # for a video that states none


class Frame(NamedTuple):
    number: int  # from 0
    seconds: float
    pixels: Pixels


def is_video(key: str) -> bool:
    return key.lower().endswith(VIDEO_SUFFIXES)


class VideoReader:
    def __init__(self, path: Path) -> None:
        with mock.patch.dict(os.environ, _FFMPEG_SETTINGS):
            self._video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG)
        if self._video.get(cv2.CAP_PROP_FRAME_WIDTH) * self._video.get(cv2.CAP_PROP_FRAME_HEIGHT) > MAX_PIXELS:
            raise ImageError(f"its frames have more than {MAX_PIXELS:,} pixels")
        if not self._video.isOpened():
            raise ImageError("not a video that can be decoded")
        self._video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.claimed_frames = max(round(self._video.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        self.rate = rate if (rate := self._video.get(cv2.CAP_PROP_FPS)) > 0 else _USUAL_RATE

    def frames(self, every: int = 1) -> Iterator[Frame]:
        """Each `every`th upright frame. A video that is damaged or cut short raises after its last good one."""
        try:
            number = 0
            while self._video.grab():
                if number % every == 0:
                    is_whole, pixels = self._video.retrieve()
                    if not is_whole:
                        raise ImageError(f"frame {number} is damaged")
                    seconds = self._video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                    yield Frame(number, seconds, np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)))
                number += 1
            if not number:
                raise ImageError("not a video that can be decoded")
            if number < _LEAST_DECODED_SHARE * self.claimed_frames - 1:
                raise ImageError(f"it ends after {number} of its {self.claimed_frames} frames")
        finally:
            self._video.release()


class VideoWriter:
    """An MP4 file in MPEG-4 Part 2, for which OpenCV's wheels have an encoder. Frames take the first one's size."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, rate
        self._video: cv2.VideoWriter | None = None

    def add(self, pixels: Pixels) -> None:
        if self._video is None:
            self._size = pixels.shape[1::-1]
            self._video = cv2.VideoWriter(str(self._path), cv2.VideoWriter.fourcc(*"mp4v"), self._rate, self._size)
            if not self._video.isOpened():
                raise DataError(f"cannot encode a video of {self._size[0]}x{self._size[1]} at {self._rate:g} frames/s")
        self._video.write(cv2.cvtColor(cv2.resize(pixels, self._size), cv2.COLOR_RGB2BGR))

    def close(self) -> None:
        """Leaves no file if there was no frame."""
        if self._video is None:
            self._path.unlink(missing_ok=True)
        else:
            self._video.release()
