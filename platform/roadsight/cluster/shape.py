"""How many runs a cluster can train side by side, and with how many CPUs each."""

import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import ray
from ray._private import state

from data_connectors.cache import MEMORY_BYTES
from roadsight.cluster.session import capacity
from roadsight.errors import RoadsightError
from roadsight.training.run import DistributedConfig, Run

_log = logging.getLogger(__name__)

MAX_CPUS_PER_WORKER, MAX_CPUS_ON_NEW_NODES = 16, 4
_SETTLING_SECONDS = 5  # Ray takes a moment to free what the last group of workers held
_BYTES_AT_REST = 1 << 30
_BYTES_PER_PIXEL = 2000  # of activations on a CPU, at full width

Node = Mapping[str, float]


class Shape(NamedTuple):
    lanes: int
    workers: int  # in each lane
    cpus: int  # for each worker


class Demand(NamedTuple):
    distributed: DistributedConfig
    lanes: int
    bytes_per_worker: float


def demand_of(runs: Sequence[Run]) -> Demand:
    distributed = runs[0].plan.distributed
    frames = min(3 * int(runs[0].dataset.columns.sizes.prod(axis=1).sum()), MEMORY_BYTES)
    pixels = max(run.plan.pixels_per_step * run.plan.detector.spec.width for run in runs) / distributed.workers
    activations = _BYTES_PER_PIXEL * pixels if distributed.device == "cpu" else 0
    return Demand(distributed, len(runs), _BYTES_AT_REST + frames + activations)


def fit_shape(nodes: Sequence[Node], demand: Demand) -> Shape | None:
    """As many lanes as fit, since a run gains less from a second CPU than a second run does; then the most CPUs."""
    workers, on_gpu = demand.distributed.workers, demand.distributed.device == "cuda"

    def places(node: Node, cpus: int) -> int:
        return int(min(node.get("CPU", 0) // cpus, node.get("GPU", 0) if on_gpu else math.inf))

    roomy = sum(min(places(node, 1), int(node.get("memory", 0) // demand.bytes_per_worker)) for node in nodes)
    lanes = max(min(demand.lanes, roomy // workers), 1)  # the need of memory is an estimate, so one lane is tried
    for cpus in range(MAX_CPUS_PER_WORKER, 0, -1):
        if sum(places(node, cpus) for node in nodes) >= lanes * workers:
            return Shape(lanes, workers, cpus)
    return None


def require_room(distributed: DistributedConfig) -> None:
    for kind in ("CPU", "GPU") if distributed.device == "cuda" else ("CPU",):
        if (most := capacity(kind)) < (workers := distributed.workers):
            raise RoadsightError(f"{workers} workers need {workers} {kind}s, and the cluster can have at most {most:g}")


def wait_for_shape(demand: Demand, may_grow: bool, cancelled: threading.Event) -> Shape | None:
    """Take what is free, so that other work on the cluster never blocks a start for good. None if cancelled."""
    started, has_told = time.monotonic(), False
    resource = "GPU" if demand.distributed.device == "cuda" else "CPU"
    while True:
        require_room(demand.distributed)
        alive = [node for node in ray.nodes() if node["Alive"]]
        available = state.available_resources_per_node()
        whole = fit_shape([node["Resources"] for node in alive], demand)
        free = fit_shape([available.get(node["NodeID"], {}) for node in alive], demand)
        can_grow = capacity(resource) > ray.cluster_resources().get(resource, 0)
        if can_grow and (free is None or (may_grow and free.lanes < demand.lanes)):
            _log.info("Waiting for the autoscaler to add nodes")
            lanes = min(demand.lanes, int(capacity(resource) // demand.distributed.workers)) if may_grow else 1
            cpus = min(max(int(capacity("CPU") // capacity(resource)), 1), MAX_CPUS_ON_NEW_NODES)
            return Shape(lanes, demand.distributed.workers, cpus)
        if whole is None:
            raise RoadsightError("the cluster has too few nodes with both a GPU and a CPU")
        has_settled = time.monotonic() - started > _SETTLING_SECONDS
        if free and (free == whole or has_settled):
            return free
        if has_settled and not has_told:
            _log.info("Waiting for %ss that other work on the cluster holds", resource)
            has_told = True
        if cancelled.wait(0.2):
            return None
