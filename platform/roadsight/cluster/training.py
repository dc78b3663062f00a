"""One run on several workers, by Ray Train: DDP over gloo on CPUs, or NCCL on GPUs."""

import tempfile
import time
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from data_connectors.errors import StorageError
from roadsight.cluster.internals import original_error
from roadsight.cluster.session import fitting
from roadsight.training import faults, scheduler
from roadsight.training.callbacks.base import Callback
from roadsight.training.placement import Placement
from roadsight.training.rendezvous import join_process_group
from roadsight.training.run import Point, RunResult, TrainRequest
from roadsight.training.trainer import Trainer
from roadsight.training.worker import Worker

train: Any = ray.train  # its annotations are still those of Train's first version

_REPORT_SECONDS = 10  # a report holds up the workers until Ray has fetched the one before
# A run resumes from its own checkpoints, warned of a preemption or not.
_SETTINGS = {"RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5", "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0"}


def fit(request: TrainRequest, placement: Placement) -> None:
    """Return once the request is done or its run has failed."""
    while not request.is_over():
        reached = faults.steps_reached([request.run])
        try:
            with fitting(_SETTINGS), tempfile.TemporaryDirectory(prefix="roadsight-") as scratch:
                unseen = _trainer(request, placement, scratch).fit().return_value
            if unseen:
                raise unseen
            return
        except SystemExit:  # how Train ends on Ctrl-C
            raise KeyboardInterrupt from None
        except train.ControllerError as error:
            raise faults.PlacementError(error.controller_failure) from error
        except train.WorkerGroupError as error:
            causes = [original_error(cause) for cause in error.worker_failures.values()]
        for cause in causes:
            if isinstance(cause, StorageError):
                raise cause
            if isinstance(cause, OutOfMemoryError) and placement.trials > 1:
                raise faults.NodeMemoryError(cause)
        if faults.steps_reached([request.run]) <= reached:  # Ray counts all losses, even if hours lie between them
            faults.give_up(request.run, causes[0])


def _trainer(request: TrainRequest, placement: Placement, scratch: str) -> Any:
    """The loop keeps its own checkpoints, so that a run resumes with or without Ray. Ray's folder is scratch."""
    return TorchTrainer(
        _train_on_worker,  # type: ignore[arg-type]
        train_loop_config={"request": request, "threads": placement.threads},
        torch_config=_OwnRendezvous(),
        scaling_config=train.ScalingConfig(
            num_workers=placement.workers, use_gpu=bool(placement.gpus), resources_per_worker={"CPU": placement.cpus}
        ),
        run_config=train.RunConfig(
            name=request.run.name,
            storage_path=scratch,
            failure_config=train.FailureConfig(max_failures=faults.MAX_RESTARTS, controller_failure_limit=0),
            worker_runtime_env={"env_vars": placement.environment},
        ),
    )


def _train_on_worker(config: dict[str, Any]) -> StorageError | None:
    """Returns the error of a worker that cannot see the run's files, since Ray would retry one that is raised."""
    context, request = train.get_context(), config["request"]
    worker = Worker(get_device(), config["threads"], context.get_world_rank(), context.get_world_size())
    node = ray.util.get_node_ip_address()
    join_process_group(worker, node, broadcast_from_rank_zero)
    if unseen := next(filter(None, worker.gather(faults.unseen_storage(request.run, node))), None):
        return unseen
    if not worker.from_first(request.is_over):  # as after an attempt that wrote its failure
        scheduler.train([request], worker, callbacks=[RayReporter()])
    return None


class RayReporter(Callback):
    """Reports losses and scores to Ray Train. All workers must report together."""

    _due = 0.0

    def on_log(self, trainer: Trainer, point: Point) -> None:
        if trainer.worker.from_first(lambda: point.AP is not None or time.monotonic() >= self._due):
            train.report({"step": point.step, **point.values})
            self._due = time.monotonic() + _REPORT_SECONDS

    def on_end(self, trainer: Trainer, result: RunResult) -> None:
        train.report({"step": result.steps, **result.history[-1].values})


class _OwnRendezvous(TorchConfig):
    """Leaves the process group to `join_process_group`. The one that Ray makes listens on every interface."""

    class backend_cls(Backend):
        share_cuda_visible_devices = True  # NCCL needs a node's workers to see each other's GPUs
