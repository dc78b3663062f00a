"""Where predictions go. Each place is checked before the work starts, and nothing but earlier results is replaced."""

import os
import re
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

from data_connectors.storage import Address, Store, open_file, open_store
from roadsight.errors import RoadsightError

# Exactly what we write: these keys in this order, with our spacing and our rounding.
_TEXT, _PIXELS, _SCORE = r'"(?:[^"\\]|\\.)*+"', r"-?\d+\.\d\d?", r"(?:\d\.\d{1,5}|\de-05)"
_BOX, _ID = rf"\[{_PIXELS}(?:, {_PIXELS}){{3}}\]", rf"(?:-?\d+|{_TEXT})"
_DETECTION = rf'\{{"label": {_TEXT}, "score": {_SCORE}, "box": {_BOX}\}}'
_JSON_LINE = re.compile(
    rf'\{{"image": {_TEXT}, "width": \d+, "height": \d+, "detections": \[(?:{_DETECTION}(?:, )?)*+\]'
    r'(?:, "frame": \d+, "seconds": [-\d.]+)?\}\n'
)
_COCO_LINE = re.compile(rf'[][]\n|\{{"image_id": {_ID}, "category_id": {_ID}, "bbox": {_BOX}, "score": {_SCORE}\}},?\n')
_LINES_BY_START = {b'{"image": ': _JSON_LINE, b'[\n{"image_id": ': _COCO_LINE, b"[\n]\n": _COCO_LINE}


class File(NamedTuple):
    store: Store
    key: str

    @property
    def address(self) -> str:
        return self.store.locate(self.key)

    def drafted(self) -> AbstractContextManager[Path]:
        return self.store.drafted(self.key)


class Destinations(NamedTuple):
    results: File | None
    video: File | None
    pictures: Store | None

    def addresses(self) -> tuple[str | None, str | None]:
        """Where the results go, and where the annotated video or pictures go."""
        annotated = self.video or self.pictures
        return self.results.address if self.results else None, annotated.address if annotated else None


def choose(out: Address | None, annotated: Address | None, from_video: bool) -> Destinations:
    """Check the places that `--out` and `--annotated` name."""
    return Destinations(
        results=results_file(out) if out else None,
        video=video_file(annotated) if annotated and from_video else None,
        pictures=pictures_folder(annotated) if annotated and not from_video else None,
    )


def is_coco(address: Address | None) -> bool:
    """Whether a file's name asks for COCO results."""
    return address is not None and os.fspath(address).lower().endswith(".json")


def results_file(address: Address) -> File:
    """Check a place for results: it is new, empty, or just as `predict` wrote it."""
    text, (store, key) = os.fspath(address), open_file(address)
    if text.endswith("/") or Path(text).is_dir():
        raise RoadsightError(
            f"--out names a file, and '{text}' is a folder; try {text.rstrip('/')}/found.jsonl, or --annotated"
        )
    if key.lower().endswith((".mp4", ".jpg", ".png")):
        raise RoadsightError(f"--out gets JSON, which does not belong in {key}; pictures and video go to --annotated")
    is_taken = not _is_own_results(store, key) if store.exists(key) else Path(text).exists()
    if is_taken:
        raise RoadsightError(f"{text} exists and is not as `predict` wrote it, so it will not be overwritten")
    return File(_writable(store), key)


def _is_own_results(store: Store, key: str) -> bool:
    """Whether replacing the file would lose nothing but what `predict` wrote."""
    head = store.read(key, first_bytes=64)
    pattern = next((pattern for start, pattern in _LINES_BY_START.items() if head.startswith(start)), None)
    if pattern is None:
        return not head
    with store.on_disk(key) as path, path.open(encoding="latin-1", newline="\n") as lines:
        return all(map(pattern.fullmatch, lines))


def video_file(address: Address) -> File:
    """Check a place for a video: a new .mp4 file."""
    store, key = open_file(address)
    if not key.lower().endswith(".mp4"):
        raise RoadsightError(f"for a video, --annotated names an .mp4 file, and '{address}' is none")
    if Path(address).exists() or store.exists(key):
        raise RoadsightError(f"{address} exists, so it will not be overwritten")
    return File(_writable(store), key)


def pictures_folder(address: Address) -> Store:
    """Check a place for pictures: an empty folder."""
    store = open_store(address)
    if os.fspath(address).lower().endswith((".mp4", ".jpg", ".png")):
        raise RoadsightError(f"for images, --annotated names a folder, and '{address}' is a file's name")
    return empty_folder(store, "--annotated")


def empty_folder(store: Store, option: str) -> Store:
    """Refuse a folder that holds files or cannot be written. The error names `option`."""
    if not store.is_empty():
        raise RoadsightError(f"{store.address} already holds files; choose another {option}")
    return _writable(store)


def _writable(store: Store) -> Store:
    probe = f".{os.getpid()}.probe"  # fail now, not after the last image
    store.write(probe, b"")
    store.delete(probe)
    return store
