"""Where predictions go. Each place is checked before the work starts, and nothing but earlier results is replaced."""

import os
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from data_connectors.storage import Address, Store, open_file, open_store
from roadsight.errors import RoadsightError


class File(NamedTuple):
    store: Store
    key: str

    @property
    def address(self) -> str:
        return self.store.locate(self.key)

    def drafted(self) -> AbstractContextManager[Path]:
        return self.store.drafted(self.key)


def is_coco(address: Address | None) -> bool:
    return address is not None and os.fspath(address).lower().endswith(".json")


def results_file(address: Address) -> File:
    from roadsight.reports.prediction_files import is_own_results

    text, (store, key) = os.fspath(address), open_file(address)
    if text.endswith("/") or Path(text).is_dir():
        raise RoadsightError(
            f"--out names a file, and '{text}' is a folder; try {text.rstrip('/')}/found.jsonl, or --annotated"
        )
    if key.lower().endswith((".mp4", ".jpg", ".png")):
        raise RoadsightError(f"--out gets JSON, which does not belong in {key}; pictures and video go to --annotated")
    is_taken = not is_own_results(store, key) if store.exists(key) else Path(text).exists()
    if is_taken:
        raise RoadsightError(f"{text} exists and is not as `predict` wrote it, so it will not be overwritten")
    return File(_writable(store), key)


def video_file(address: Address) -> File:
    store, key = open_file(address)
    if not key.lower().endswith(".mp4"):
        raise RoadsightError(f"for a video, --annotated names an .mp4 file, and '{address}' is none")
    if Path(address).exists() or store.exists(key):
        raise RoadsightError(f"{address} exists, so it will not be overwritten")
    return File(_writable(store), key)


def pictures_folder(address: Address) -> Store:
    store = open_store(address)
    if os.fspath(address).lower().endswith((".mp4", ".jpg", ".png")):
        raise RoadsightError(f"for images, --annotated names a folder, and '{address}' is a file's name")
    return empty_folder(store, "--annotated")


def empty_folder(store: Store, option: str) -> Store:
    if not store.is_empty():
        raise RoadsightError(f"{store.address} already holds files; choose another {option}")
    return _writable(store)


def _writable(store: Store) -> Store:
    probe = f".{os.getpid()}.probe"  # fail now, not after the last image
    store.write(probe, b"")
    store.delete(probe)
    return store
