"""Take every Nth frame of videos, as images to label or predict on."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data_connectors.errors import DataError, ImageError
from data_connectors.images import encode_jpeg
from data_connectors.paths import without_suffix
from data_connectors.storage import Address, Store, open_file, open_store
from data_connectors.video import VIDEO_SUFFIXES, VideoReader, is_video


class Extraction(NamedTuple):
    video: str
    folder: str
    frames: int
    fault: str | None


def extract_frames(source: Address, out: Store, every: int) -> Iterator[Extraction]:
    """Write `out/VIDEO/frame_NNNNNN.jpg` for one video, or for each below a folder. Frames count from 0."""
    store, videos = _list_videos(source)
    namesakes = Counter(without_suffix(video).casefold() for video in videos)
    folders = {
        video: out.child(video if namesakes[without_suffix(video).casefold()] > 1 else without_suffix(video))
        for video in videos
    }
    if taken := next((folder for folder in folders.values() if not folder.is_empty()), None):
        raise DataError(f"{taken.address} already holds files; choose another --out")
    for video, folder in folders.items():
        written, fault = 0, None
        try:
            with store.on_disk(video) as path:
                for frame in VideoReader(path).frames(every):
                    folder.write(f"frame_{frame.number:06}.jpg", encode_jpeg(frame.pixels))
                    written += 1
        except ImageError as error:
            fault = str(error)
        yield Extraction(store.locate(video), folder.address, written, fault)


def _list_videos(source: Address) -> tuple[Store, list[str]]:
    if is_video(os.fspath(source)) or Path(source).is_file():
        store, key = open_file(source)
        return store, [key]
    store = open_store(source)
    videos = sorted(filter(is_video, store.versions()))
    if not videos:
        raise DataError(f"{store.address} holds no videos ({', '.join(VIDEO_SUFFIXES)})")
    return store, videos
