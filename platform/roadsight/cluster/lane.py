"""What each Ray Train worker runs: it joins its lane, and does jobs from the desk until there are no more."""

import itertools
import os
import socket
import threading
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, TypedDict

import ray

from data_connectors.errors import StorageError
from roadsight.cluster.shape import Shape
from roadsight.training.run import Run, RunPlan, TrainRequest

_COLLECTIVE_TIMEOUT = timedelta(hours=4)  # the other workers wait this long while the first one validates


class Brief(TypedDict):
    desk: Any
    crew: int
    shape: Shape
    threads: int
    at_once: int


def work(brief: Brief) -> None:
    from ray.train import get_context
    from ray.train.torch import get_device

    from roadsight.training.scheduler import train
    from roadsight.training.worker import Worker

    threading.Thread(target=_end_with, args=[brief["desk"]], daemon=True).start()
    shape = brief["shape"]
    lane, rank = divmod(get_context().get_world_rank(), shape.workers)
    device = get_device()
    if shape.workers > 1:
        _join_lane(lane, rank, shape.workers, "nccl" if device.type == "cuda" else "gloo")
    train(_rounds(brief, lane, rank), Worker(device, brief["threads"], rank, shape.workers), brief["at_once"])


def _rounds(brief: Brief, lane: int, rank: int) -> Iterator[list[TrainRequest]]:
    for turn in itertools.count():
        asked = brief["desk"].take.remote(brief["crew"], lane, turn, rank == 0, brief["shape"].lanes, brief["at_once"])
        jobs = [TrainRequest(ray.get(shelf)[ticket.run], ticket.until) for ticket, shelf in ray.get(asked)]
        if not jobs:
            return
        if turn == 0:
            _require_shared_storage(jobs[0].run)
        yield jobs


def _end_with(desk: Any) -> None:
    """The desk goes when its caller is interrupted or dies. A worker that went on would race the next attempt."""
    ray.wait([desk.last.remote()])
    os._exit(1)


def _join_lane(lane: int, rank: int, workers: int, backend: str) -> None:
    """Each lane has a process group of its own. They all meet at one store, which the very first worker holds."""
    from ray.train.collective import broadcast_from_rank_zero
    from torch.distributed import PrefixStore, TCPStore, init_process_group  # type: ignore[attr-defined]

    if lane == rank == 0:
        # PyTorch's own socket would listen on every interface.
        host = ray.util.get_node_ip_address()
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        port = listener.getsockname()[1]
        store = TCPStore(
            host,
            port,
            is_master=True,
            timeout=_COLLECTIVE_TIMEOUT,
            wait_for_workers=False,
            master_listen_fd=listener.detach(),
        )
        broadcast_from_rank_zero((host, port))
    else:
        host, port = broadcast_from_rank_zero(("", 0))
        store = TCPStore(host, port, timeout=_COLLECTIVE_TIMEOUT)
    own = PrefixStore(f"lane-{lane}", store)
    init_process_group(backend, store=own, rank=rank, world_size=workers, timeout=_COLLECTIVE_TIMEOUT)


def _require_shared_storage(run: Run) -> None:
    for store, key in ((run.store, RunPlan.FILE), (run.dataset.store, run.dataset.records[0].key)):
        try:
            store.read(key, first_bytes=1)
        except StorageError as error:
            raise StorageError(
                f"the worker on {ray.util.get_node_ip_address()} cannot see {store.address} ({error}). "
                "Every node needs the same folders, or s3:// addresses and credentials for them"
            ) from error
