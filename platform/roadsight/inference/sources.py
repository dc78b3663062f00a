"""Images to predict on, read ahead of the network."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from data_connectors.errors import ImageError
from data_connectors.images import SUFFIXES, Pixels, decode, is_image
from data_connectors.storage import Address, Store, open_file, open_store
from data_connectors.video import is_video
from roadsight.errors import RoadsightError

_READ_AHEAD = 16


def list_source(source: Address) -> tuple[Store, list[str]]:
    """One image or video, or all the images below a folder or S3 prefix."""
    if not (is_image(str(source)) or is_video(str(source))):
        return list_images(source)
    store, key = open_file(source)
    store.read(key, first_bytes=1)  # names the cause if it cannot be read
    return store, [key]


def list_images(source: Address) -> tuple[Store, list[str]]:
    """List the images below a folder or S3 prefix, in order. There must be at least one."""
    store = open_store(source)
    keys = sorted(filter(is_image, store.versions()))
    if not keys:
        raise RoadsightError(f"{store.address} holds no images ({', '.join(SUFFIXES)}); name a video by its file")
    return store, keys


def read_images(
    store: Store, keys: Sequence[str], read: Callable[[str], bytes] | None = None
) -> Iterator[tuple[str, Pixels | ImageError]]:
    """Each key with its picture, or with the reason that it has none."""

    def fetch(start: int) -> list[bytes]:
        return store.map(read or store.read, keys[start : start + _READ_AHEAD])

    with ThreadPoolExecutor(1) as reader:
        starts = range(0, len(keys) + _READ_AHEAD, _READ_AHEAD)
        for (start, files), _ in pairwise((start, reader.submit(fetch, start)) for start in starts):
            for key, content in zip(keys[start : start + _READ_AHEAD], files.result(), strict=True):
                try:
                    yield key, decode(content)
                except ImageError as error:
                    yield key, error
