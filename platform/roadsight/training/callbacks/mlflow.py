from __future__ import annotations

import functools
import hashlib
import importlib.util
import logging
import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from data_connectors.storage import open_store
from roadsight.documents import dotted_items
from roadsight.errors import RoadsightError
from roadsight.inference.card import read_model
from roadsight.training.callbacks.base import Callback
from roadsight.training.config import MlflowConfig
from roadsight.training.identity import identity
from roadsight.training.run import Point, Run, RunResult

if TYPE_CHECKING:
    from roadsight.training.trainer import Trainer

_log = logging.getLogger(__name__)

_FOLDER_TAG = "roadsight.folder_sha256"
_SENDING_SECONDS = 5.0


@functools.cache
def require_server(config: MlflowConfig) -> None:
    """Refuse a server that cannot be used. A command asks once, before it trains, so an outage later fails no run."""
    try:
        _experiment_id(_client(config), config.experiment)
    except RoadsightError:
        raise
    except Exception as error:
        raise RoadsightError(f"MLflow at {config.uri} cannot take the run: {error}") from error


def _client(config: MlflowConfig) -> Any:
    if importlib.util.find_spec("mlflow") is None:
        raise RoadsightError("the setting `mlflow` needs MLflow: install roadsight with its extra, as '.[mlflow]'")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")  # its own 7 take minutes
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # which --json keeps for itself
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    from mlflow import MlflowClient

    return MlflowClient(config.uri)


def _experiment_id(client: Any, name: str) -> str:
    experiment = client.get_experiment_by_name(name)
    return experiment.experiment_id if experiment else client.create_experiment(name)


class MlflowLogger(Callback):
    """Sends a run's settings, curves, scores and model to an MLflow server. All attempts share one MLflow run."""

    def __init__(self, config: MlflowConfig) -> None:
        self._config, self._client = config, _client(config)
        self._unsent: list[tuple[float, Point]] = []
        self._sending: Future[None] | None = None
        self._has_ended, self._has_warned, self._due = False, False, 0.0

    def on_start(self, trainer: Trainer) -> None:
        self._run = trainer.run
        self._sender = ThreadPoolExecutor(1, "mlflow")  # so that a slow server never holds up a step

    def on_log(self, trainer: Trainer, point: Point) -> None:
        self._unsent.append((time.time(), point))
        if time.monotonic() >= self._due and (self._sending is None or self._sending.done()):
            self._due = time.monotonic() + _SENDING_SECONDS
            self._sending = self._sender.submit(self._or_warn, self._send_points)

    def on_end(self, trainer: Trainer, result: RunResult) -> None:
        self._has_ended = True
        scores = dotted_items(result.scores.model_dump(exclude={"classes"}), "scores/")
        figures = {name: value for name, value in scores if isinstance(value, float)}
        self._unsent.append((time.time(), Point(step=result.steps, values=result.history[-1].values | figures)))
        self._sender.submit(self._or_warn, lambda: self._send_files(trainer.run, result))

    def close(self) -> None:
        # KILLED also stands for a pause, as of a trial at a rung.
        has_failed = isinstance(sys.exception(), Exception)
        status = "FAILED" if has_failed else "FINISHED" if self._has_ended else "KILLED"
        self._sender.shutdown()
        self._or_warn(self._send_points)
        self._or_warn(lambda: self._client.set_terminated(self._run_id, status))

    @functools.cached_property
    def _run_id(self) -> str:
        """Opened when it is first needed, and tried again each time until that works."""
        from mlflow.entities import Param

        run, experiment_id = self._run, _experiment_id(self._client, self._config.experiment)
        folder = hashlib.sha256(run.store.address.encode()).hexdigest()
        if earlier := self._client.search_runs([experiment_id], f"tags.`{_FOLDER_TAG}` = '{folder}'", max_results=1):
            self._client.update_run(earlier[0].info.run_id, "RUNNING")
            run_id = earlier[0].info.run_id
        else:
            tags = {_FOLDER_TAG: folder, "roadsight.folder": run.store.address}
            name = f"{run.plan.detector.name}-{run.name}"
            run_id = self._client.create_run(experiment_id, tags=tags, run_name=name).info.run_id
        settings = {path: value for path, value in identity(run.plan).items() if ".labels.merge." not in path}
        self._client.log_batch(run_id, params=[Param(path, str(value)) for path, value in settings.items()])
        return run_id

    def _send_points(self) -> None:
        from mlflow.entities import Metric

        points = self._unsent[:]
        metrics = [
            Metric(name, value, round(1000 * when), point.step)
            for when, point in points
            for name, value in point.values.items()
        ]
        self._client.log_batch(self._run_id, metrics)
        del self._unsent[: len(points)]

    def _send_files(self, run: Run, result: RunResult) -> None:
        with tempfile.TemporaryDirectory() as folder:
            copies = open_store(folder)
            read_model(run.model_store).save(copies.child("model"))
            run.plan.save(copies)
            result.save(copies)
            self._client.log_artifacts(self._run_id, folder)

    def _or_warn(self, send: Callable[[], Any]) -> None:
        try:
            send()
        except Exception as error:  # each artifact store raises its own kinds
            if not self._has_warned:
                _log.warning("MLflow at %s may miss some of this run: %s", self._config.uri, error)
            self._has_warned = True
