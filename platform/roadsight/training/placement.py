"""How many trials a cluster's nodes can train side by side, and with how many CPUs each."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from data_connectors.cache import MEMORY_BYTES
from roadsight.training.run import DistributedConfig, Run

MAX_CPUS_PER_WORKER, MAX_CPUS_ON_NEW_NODES = 16, 4
_BYTES_AT_REST = 1 << 30
_BYTES_PER_PIXEL = 2000  # of activations on a CPU, at full width

Node = Mapping[str, float]  # its resources, by Ray's names


class Demand(NamedTuple):
    distributed: DistributedConfig
    trials: int  # the most that are worth training at once
    bytes_per_worker: float
    trials_per_gpu: int = 1

    @property
    def resource(self) -> str:
        return "GPU" if self.distributed.device == "cuda" else "CPU"


class Placement(NamedTuple):
    trials: int  # at once
    workers: int  # of each trial
    cpus: int  # of each worker, as are the next two
    gpus: float
    threads: int

    @property
    def environment(self) -> dict[str, str]:
        """Threads that outnumber their CPUs must sleep as they wait, or they slow each other tenfold."""
        return {"OMP_WAIT_POLICY": "passive"} if self.threads > self.cpus else {}


def demand_of(runs: Sequence[Run], trials_per_gpu: int = 1) -> Demand:
    distributed = runs[0].plan.distributed
    frames = min(3 * int(runs[0].dataset.columns.sizes.prod(axis=1).sum()), MEMORY_BYTES)
    pixels = max(run.plan.pixels_per_step * run.plan.detector.spec.width for run in runs) / distributed.workers
    activations = _BYTES_PER_PIXEL * pixels if distributed.device == "cpu" else 0
    return Demand(distributed, len(runs), _BYTES_AT_REST + frames + activations, trials_per_gpu)


def place(nodes: Sequence[Node], demand: Demand) -> Placement | None:
    """As many trials as fit, since a run gains less from a second CPU than a second run does; then the most CPUs."""
    workers = demand.distributed.workers

    def room(node: Node, cpus: int) -> int:
        on_gpus = node.get("GPU", 0) * demand.trials_per_gpu if demand.resource == "GPU" else math.inf
        return int(min(node.get("CPU", 0) // cpus, on_gpus))

    in_memory = sum(min(room(node, 1), int(node.get("memory", 0) // demand.bytes_per_worker)) for node in nodes)
    trials = max(min(demand.trials, in_memory // workers), 1)  # the need of memory is an estimate, so one is tried
    for cpus in range(MAX_CPUS_PER_WORKER, 0, -1):
        if sum(room(node, cpus) for node in nodes) >= trials * workers:
            return _placement(demand, trials, cpus)
    return None


def place_on_new_nodes(limits: Node, demand: Demand) -> Placement:
    """For a cluster that an autoscaler may grow to `limits`. The size of its nodes is unknown, so workers are small."""
    most = limits[demand.resource] * demand.trials_per_gpu
    cpus = min(max(int(limits["CPU"] // most), 1), MAX_CPUS_ON_NEW_NODES)
    return _placement(demand, min(demand.trials, int(most // demand.distributed.workers)), cpus)


def _placement(demand: Demand, trials: int, cpus: int) -> Placement:
    fraction = 10_000 // demand.trials_per_gpu / 10_000  # Ray counts in ten-thousandths
    return Placement(trials, demand.distributed.workers, cpus, fraction if demand.resource == "GPU" else 0, cpus)
