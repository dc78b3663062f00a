"""Take every Nth frame of videos, as images to label or predict on."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from data_connectors.errors import DataError, ImageError
from data_connectors.images import encode_jpeg
from data_connectors.paths import natural_order, without_suffix
from data_connectors.storage import Address, Store, open_file, open_store
from data_connectors.video import VIDEO_SUFFIXES, DecoderProcess, Frame, VideoReader, is_video

_FRAME_NAME = re.compile(r"frame_\d{6,}\.jpg")
_FINGERPRINT_BYTES = 65_536  # from each end of a video
_COMMENT_END = 256  # in a JPEG that we wrote


class Extraction(NamedTuple):
    video: str
    folder: str
    frames: int
    fault: str | None


def extract_frames(source: Address, out: Store, every: int) -> Iterator[Extraction]:
    """Write `out/VIDEO/frame_NNNNNN.jpg` for one video, or for each below a folder. Frames count from 0.

    What an earlier run with the same `every` wrote is kept, and the rest is added.
    """
    store, videos = _list_videos(source)
    namesakes = Counter(without_suffix(video).casefold() for video in videos)
    folders = {
        video: out.child(video if namesakes[without_suffix(video).casefold()] > 1 else without_suffix(video))
        for video in videos
    }
    targets = [_FrameFolder(store, video, folder, every) for video, folder in folders.items()]  # each may refuse
    decoder = None
    for target in targets:
        fault = None
        if not target.is_done:
            decoder = decoder if decoder and decoder.is_running else DecoderProcess()
            try:
                with store.on_disk(target.video) as path:
                    target.save(VideoReader(path, decoder).frames(every))
            except ImageError as error:
                fault = str(error)
        yield Extraction(store.locate(target.video), target.folder.address, len(target.saved), fault)


class _FrameFolder:
    """One video's frames. Their JPEG comments say where they came from, so that a later run can tell how to go on."""

    def __init__(self, store: Store, video: str, folder: Store, every: int) -> None:
        self.video, self.folder = video, folder
        ends = store.read(video, _FINGERPRINT_BYTES) + store.read_end(video, _FINGERPRINT_BYTES)
        self._mark = f"roadsight data frames --every {every} of {hashlib.sha256(ends).hexdigest()[:16]};".encode()
        keys = [] if folder.is_empty() else folder.versions()
        self.saved = set(filter(_FRAME_NAME.fullmatch, keys))
        latest = folder.read(max(self.saved, key=natural_order), _COMMENT_END) if self.saved else b""
        if keys and self._mark not in latest:
            raise DataError(
                f"{folder.address} already holds files, and not those of {video} with --every {every}; "
                "choose another --out"
            )
        self.is_done = self._final_mark(len(self.saved)) in latest

    def save(self, frames: Iterable[Frame]) -> None:
        """Each frame waits for the next, since the last one of a whole video gets a mark of its own."""
        self.folder.discard_drafts()
        count, waiting = 0, None
        try:
            for frame in frames:
                if waiting:
                    self._write(waiting, self._mark)
                count, waiting = count + 1, frame
        except ImageError:
            if waiting:
                self._write(waiting, self._mark)
            raise
        if waiting:
            self._write(waiting, self._final_mark(count))

    def _final_mark(self, count: int) -> bytes:
        return self._mark + f" the last of {count};".encode()

    def _write(self, frame: Frame, mark: bytes) -> None:
        if (key := f"frame_{frame.number:06}.jpg") not in self.saved:
            self.folder.write(key, encode_jpeg(frame.pixels, comment=mark))
            self.saved.add(key)


def _list_videos(source: Address) -> tuple[Store, list[str]]:
    if is_video(os.fspath(source)) or Path(source).is_file():
        store, key = open_file(source)
        return store, [key]
    store = open_store(source)
    videos = sorted(filter(is_video, store.versions()))
    if not videos:
        raise DataError(f"{store.address} holds no videos ({', '.join(VIDEO_SUFFIXES)})")
    return store, videos
