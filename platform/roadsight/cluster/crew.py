"""One Ray Train fit whose workers stay warm between jobs, and which is replaced when a worker or a node is lost."""

import logging
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from data_connectors.errors import StorageError
from roadsight.cluster import lane
from roadsight.cluster.desk import Desk, Ticket
from roadsight.cluster.session import expect_losses, set_defaults
from roadsight.cluster.shape import Shape, demand_of, wait_for_shape
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.training.run import Failure, Progress, Run, TrainRequest

_log = logging.getLogger(__name__)

MAX_RESTARTS = 3  # in a row, with no progress between them
_ABORT_SECONDS = 15
_NO_RETRIES: dict[str, Any] = {"controller_failure_limit": 0, "max_preemption_failures": 0}
_ENVIRONMENT = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "1",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "180",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a run resumes from its own checkpoints, warned or not
}


class Crew:
    def __init__(self, expected: Sequence[Run], at_once: int) -> None:
        self._demand, self._at_once = demand_of(expected), at_once
        self._ended = threading.Event()
        self._threads: int | None = None  # of the workers that were lost; the same number gives the same weights
        set_defaults(_ENVIRONMENT)
        shape = wait_for_shape(self._demand, may_grow=True, cancelled=self._ended)
        assert shape is not None
        self._shape, self.places = shape, shape.lanes * at_once
        if shape.lanes > 1:
            _log.info("Training %d runs at a time", min(self.places, len(expected)))
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        self.desk: Any = ray.remote(Desk).options(num_cpus=0, scheduling_strategy=here, max_concurrency=10**5).remote()
        self._runs: dict[str, Run] = {}
        self._strikes = Counter[str]()  # by run; "" stands for workers that had none
        self._furthest: dict[str, int] = defaultdict(int)
        self._supervisor = threading.Thread(target=self._supervise, daemon=True)
        self._supervisor.start()

    def shelve(self, runs: Sequence[Run]) -> None:
        """Stored together, so that what they share of a dataset is stored once."""
        by_name = {run.name: run for run in runs}
        self._runs |= by_name
        ray.get(self.desk.shelve.remote(dict.fromkeys(by_name, ray.put(by_name))))

    def forget(self, name: str) -> None:
        if self._runs.pop(name, None):
            self.desk.shelve.remote({name: None})

    def train(self, jobs: Sequence[TrainRequest]) -> None:
        self.shelve([job.run for job in jobs])
        if error := ray.get(self.desk.train.remote([Ticket(job.run.name, job.until) for job in jobs])):
            raise error

    def end(self, abruptly: bool) -> None:
        self._ended.set()
        if abruptly:
            expect_losses()
        else:
            self.desk.close.remote()
            self._supervisor.join()
        ray.kill(self.desk)
        self._supervisor.join(_ABORT_SECONDS)

    def _supervise(self) -> None:
        try:
            self._keep_workers()
        except Exception as error:
            if not self._ended.is_set():
                self.desk.close.remote(error)

    def _keep_workers(self) -> None:
        """Ray's own retries would repeat a failure that is certain to recur, and wait for a node that is gone."""
        from ray.train import TrainingFailedError

        shape: Shape | None = self._shape
        crews = 0
        while shape:
            try:
                return self._fit(shape, crews)
            except TrainingFailedError as failure:
                if self._ended.is_set():
                    break
                self._settle(failure, shape)
            if not ray.get(self.desk.needs_workers.remote()):
                break
            shape, crews = wait_for_shape(self._demand, may_grow=False, cancelled=self._ended), crews + 1
        return None

    def _fit(self, shape: Shape, crew: int) -> None:
        from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig

        from roadsight.cluster.trainer import LeanTrainer, NoProcessGroup

        use_gpu = self._demand.distributed.device == "cuda"
        threads = self._threads or shape.cpus
        brief = lane.Brief(desk=self.desk, crew=crew, shape=shape, threads=threads, at_once=self._at_once)
        # Threads that outnumber their CPUs must sleep as they wait, or they slow each other tenfold.
        environment = {"env_vars": {"OMP_WAIT_POLICY": "passive"}} if threads > shape.cpus else {}
        # The loop keeps its own checkpoints, so that a run resumes with or without Ray; Ray's folder is scratch.
        with tempfile.TemporaryDirectory(prefix="roadsight-") as scratch:
            LeanTrainer(
                lane.work,  # type: ignore[arg-type]
                train_loop_config=dict(brief),
                torch_config=NoProcessGroup(shares_gpus=shape.workers > 1),
                scaling_config=ScalingConfig(
                    num_workers=shape.lanes * shape.workers, use_gpu=use_gpu, resources_per_worker={"CPU": shape.cpus}
                ),
                run_config=RunConfig(
                    name=Path(scratch).name,
                    storage_path=scratch,
                    failure_config=FailureConfig(**_NO_RETRIES),
                    worker_runtime_env=environment,
                ),
            ).fit()

    def _settle(self, failure: Exception, shape: Shape) -> None:
        """Fail the runs that are to blame, and leave the others to be resumed."""
        held: dict[int, list[Ticket]] = ray.get(self.desk.recall.remote())
        if any(held.values()):
            self._threads = self._threads or shape.cpus
        causes = defaultdict(list)
        for rank, wrapped in getattr(failure, "worker_failures", {}).items():
            causes[rank // shape.workers].append(_original(wrapped))
        for error in (error for errors in causes.values() for error in errors):
            if isinstance(error, StorageError):
                raise error
            if isinstance(error, OutOfMemoryError) and shape.lanes > 1:
                self._demand, self._threads = self._demand._replace(lanes=shape.lanes // 2), None

        self._strikes[""] = 0 if any(held.values()) else self._strikes[""] + 1
        if self._strikes[""] > MAX_RESTARTS:
            raise RoadsightError(f"Ray could not keep the workers running: {failure}")
        over = []
        for number, tickets in held.items():
            for ticket in tickets:
                job = TrainRequest(self._runs[ticket.run], ticket.until)
                if job.is_done() or (number in causes and self._gives_up(job.run, causes[number])):
                    over.append(ticket)
        ray.get(self.desk.withdraw.remote(over))
        if not any(isinstance(error, USER_ERRORS) for errors in causes.values() for error in errors):
            _log.warning("A worker was lost; going on from the last checkpoints")

    def _gives_up(self, run: Run, errors: Sequence[BaseException]) -> bool:
        explained = [error for error in errors if isinstance(error, USER_ERRORS)]
        with suppress(StorageError):
            if (step := Progress.load(run.store).step) > self._furthest[run.name]:
                self._furthest[run.name], self._strikes[run.name] = step, 0
        self._strikes[run.name] += 1
        if not explained and self._strikes[run.name] <= MAX_RESTARTS:
            return False
        error = (explained or errors)[0]
        if isinstance(error, RayActorError | OutOfMemoryError):
            error = RoadsightError(f"its worker died {MAX_RESTARTS + 1} times at the same place: {error}")
        Failure.of(error).save(run.store)
        return True


def _original(error: BaseException) -> BaseException:
    """What the worker raised or died of, without Ray Train's wrapper."""
    return getattr(error, "_base_exc", None) or getattr(error, "health_check_failure", error)
