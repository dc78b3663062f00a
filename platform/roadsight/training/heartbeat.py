"""A sign that a command is at work in a DIR, even while it waits for CPUs or scores a large split."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from data_connectors.errors import MissingFileError, StorageError
from data_connectors.storage import Store
from roadsight.documents import Stored

_SECONDS_BETWEEN_BEATS, _MAX_SILENCE_SECONDS = 30, 180


class Heartbeat(Stored):
    FILE = ".roadsight-heartbeat.json"

    time: float  # in seconds since 1970


@contextmanager
def beating(out: Store) -> Iterator[None]:
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_SECONDS_BETWEEN_BEATS):
            with suppress(StorageError):  # the work itself names a fault of the storage
                Heartbeat(time=time.time()).save(out)

    Heartbeat(time=time.time()).save(out)
    thread = threading.Thread(target=beat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
    thread.join()
    out.delete(Heartbeat.FILE)


def is_beating(out: Store) -> bool:
    try:
        return time.time() - Heartbeat.load(out).time < _MAX_SILENCE_SECONDS
    except MissingFileError:
        return False
