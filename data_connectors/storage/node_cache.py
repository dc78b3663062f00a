"""Copies of remote files on this machine's disk, shared by all its processes and bounded in size."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_connectors.cache_folder import cache_folder
from data_connectors.errors import StorageError
from data_connectors.storage.base import Store
from data_connectors.storage.local import LocalStore

_DEFAULT_GB = 20
_KEPT_FRACTION = 0.8  # of the bound, after a clearing: each one has to list every file
_TALLY_DIGITS = 20
_SPARED_BYTES = 2 << 30  # of the disk, so that checkpoints still fit


def read_cached(store: Store, key: str, version: str) -> bytes:
    """The file at the `version` that its store listed. However many processes want it at once, one fetches it."""
    if isinstance(store, LocalStore) or not (bound := _bound()):
        return store.read(key)
    name = hashlib.sha256(ascii((store.locate(key), version)).encode()).hexdigest()
    folder, size = cache_folder() / "images", int(version.partition("-")[0])
    content = None
    # A cache that cannot be used costs time, and never a run.
    with suppress(OSError), _locked(folder, f"locks/{name[:3]}"):
        file = folder / "files" / name
        with suppress(FileNotFoundError):
            if len(kept := file.read_bytes()) == size:  # a writer that was killed leaves less
                os.utime(file)
                return kept
        content = store.read(key)
        if len(content) == size <= bound and shutil.disk_usage(folder).free > _SPARED_BYTES:
            _keep(file, content, bound)
    return store.read(key) if content is None else content


def _bound() -> int:
    given = os.environ.get("ROADSIGHT_CACHE_GB") or _DEFAULT_GB
    try:
        return max(int(float(given) * 1e9), 0)
    except (ValueError, OverflowError):
        raise StorageError(f"ROADSIGHT_CACHE_GB must be a number of gigabytes, not '{given}'") from None


@contextmanager
def _locked(folder: Path, name: str) -> Iterator[int]:
    """A bare flock: a set larger than the cache takes two for every image, and filelock's cost half a GET."""
    try:
        handle = os.open(f"{folder}/{name}", os.O_RDWR | os.O_CREAT, 0o600)
    except FileNotFoundError:
        for needed in (folder, folder / "locks", folder / "files"):
            needed.mkdir(mode=0o700, parents=True, exist_ok=True)
        handle = os.open(f"{folder}/{name}", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield handle
    finally:
        fcntl.flock(handle, fcntl.LOCK_UN)  # a child that was forked meanwhile holds a copy of the handle
        os.close(handle)


def _keep(file: Path, content: bytes, bound: int) -> None:
    file.parent.mkdir(exist_ok=True)
    with _locked(file.parents[1], "bytes") as tally:
        counted = os.pread(tally, _TALLY_DIGITS, 0)
        used = int(counted) if counted.isdigit() else bound  # a tally that is lost is made anew
        if used + len(content) > bound:
            used = _clear(file.parent, int(_KEPT_FRACTION * bound) - len(content))
        # First, so that a kill can only leave it too high.
        os.pwrite(tally, b"%0*d" % (_TALLY_DIGITS, used + len(content)), 0)
        file.write_bytes(content)


def _clear(folder: Path, room: int) -> int:
    """Delete all but the most recently used files that fit `room`, and return their size."""
    used = 0
    for status, file in sorted(
        ((file.stat(), file) for file in folder.iterdir()), key=lambda pair: -pair[0].st_mtime_ns
    ):
        room -= status.st_size
        if room < 0:
            file.unlink()
        else:
            used += status.st_size
    return used
