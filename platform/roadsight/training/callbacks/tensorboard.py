from __future__ import annotations

import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from data_connectors.storage import LocalStore
from data_connectors.storage.local import explained
from roadsight.training.callbacks.base import Callback
from roadsight.training.run import Point, RunResult

if TYPE_CHECKING:
    from roadsight.training.trainer import Trainer

_UPLOAD_SECONDS = 30.0


class TensorBoardLogger(Callback):
    """Appends to an event file in the run's folder, or for a run on S3 to a local one that is copied there."""

    def on_start(self, trainer: Trainer) -> None:
        self._store, step = trainer.run.store.child("tensorboard"), trainer.state.step
        self._staging = None if isinstance(self._store, LocalStore) else tempfile.TemporaryDirectory()
        self._folder = Path(self._staging.name if self._staging else self._store.address)
        self._upload_due = 0.0
        with explained("write", self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._writer = EventsWriter(str(self._folder / "events"), f".from-{step}")
            # Tells TensorBoard to forget what an interrupted attempt wrote after its last checkpoint.
            self._writer.write_event(Event(step=step + 1, session_log=SessionLog(status=SessionLog.START)))

    def on_log(self, trainer: Trainer, point: Point) -> None:
        self._add(point)
        if point.step == trainer.last_step or time.monotonic() >= self._upload_due:
            self._upload()

    def on_end(self, trainer: Trainer, result: RunResult) -> None:
        self._add(result.history[-1])
        self._upload()

    def close(self) -> None:
        with suppress(OSError):  # only after a flush that has failed, and has said why
            self._writer.close()
        if self._staging:
            self._staging.cleanup()

    def _add(self, point: Point) -> None:
        with explained("write", self._folder):
            for name, value in point.values.items():
                self._writer.write_event(Event(wall_time=time.time(), step=point.step, summary=scalar(name, value)))
            self._writer.flush()

    def _upload(self) -> None:
        if self._staging:
            for file in self._folder.iterdir():
                self._store.write(file.name, file.read_bytes())
        self._upload_due = time.monotonic() + _UPLOAD_SECONDS
