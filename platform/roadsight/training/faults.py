"""What follows when workers are lost, or cannot reach a run's files."""

import logging
from collections import Counter
from collections.abc import Sequence

from data_connectors.errors import StorageError
from roadsight.errors import RoadsightError
from roadsight.training.run import Failure, Progress, Run, RunPlan

_log = logging.getLogger(__name__)

MAX_RESTARTS = 3  # in a row, with no progress between them


class PlacementError(Exception):
    """The workers no longer fit the cluster, so it must be shared out again."""


class NodeMemoryError(PlacementError):
    """Ray ended a worker since its node was running out of memory."""


class LostWorkers:
    """Counts the workers that each trial loses at one place."""

    def __init__(self) -> None:
        self._counts = Counter[tuple[str, int]]()

    def add(self, trial: str, runs: Sequence[Run], cause: str) -> None:
        """One loss too many fails the trial's runs. Its next worker has nothing to train, so its loss raises."""
        place = trial, steps_reached(runs)
        self._counts[place] += 1
        if self._counts[place] <= MAX_RESTARTS:
            _log.warning("A worker was lost; going on from the last checkpoint")
        elif self._counts[place] == MAX_RESTARTS + 1:
            for run in runs:
                give_up(run, cause)
        else:
            raise RoadsightError(f"Ray could not keep the workers running: {cause}")


def steps_reached(runs: Sequence[Run]) -> int:
    """The sum of the steps that the runs last reported."""
    return sum(progress.step for run in runs if (progress := Progress.find(run.store)))


def give_up(run: Run, error: object) -> None:
    """Fail a run whose workers were lost too often, the last time with `error`."""
    cause = f"its worker was lost {MAX_RESTARTS + 1} times at the same place: {error}"
    if not (run.is_finished() or run.store.exists(Failure.FILE)):
        Failure(cause=cause).save(run.store)


def unseen_storage(run: Run, node: str) -> StorageError | None:
    """An error if this process, on the node with that address, cannot see the run's folder or its data."""
    for store, key in ((run.store, RunPlan.FILE), (run.dataset.store, run.dataset.records[0].key)):
        try:
            store.read(key, first_bytes=1)
        except StorageError as error:
            return StorageError(
                f"the worker on {node} cannot see {store.address} ({error}). "
                "Every node needs the same folders, or s3:// addresses and credentials for them"
            )
    return None
