"""TensorBoard curves for a run."""

import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from data_connectors.storage import LocalStore, Store
from data_connectors.storage.local import explained
from roadsight.training.run import Point


class Curves:
    """Appends to an event file in the run's folder, or on S3 to a local one that `upload` copies there."""

    def __init__(self, run: Store, first_step: int) -> None:
        self._store = run.child("tensorboard")
        self._staging = None if isinstance(run, LocalStore) else tempfile.TemporaryDirectory()
        self._folder = Path(self._staging.name if self._staging else self._store.address)
        with explained("write", self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._writer = EventsWriter(str(self._folder / "events"), f".from-{first_step}")
            # Tells TensorBoard to forget what an interrupted attempt wrote after its last checkpoint.
            self._writer.write_event(Event(step=first_step + 1, session_log=SessionLog(status=SessionLog.START)))

    def add(self, point: Point) -> None:
        with explained("write", self._folder):
            for name, value in point.values.items():
                self._writer.write_event(Event(wall_time=time.time(), step=point.step, summary=scalar(name, value)))
            self._writer.flush()

    def upload(self) -> None:
        if self._staging:
            for file in self._folder.iterdir():
                self._store.write(file.name, file.read_bytes())

    def close(self) -> None:
        with suppress(OSError):  # only after a flush that has failed, and has said why
            self._writer.close()
        if self._staging:
            self._staging.cleanup()
