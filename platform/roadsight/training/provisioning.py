"""Find room for workers on a cluster that other work shares, and whose nodes come and go."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from roadsight.errors import RoadsightError
from roadsight.training.faults import NodeMemoryError, PlacementError
from roadsight.training.placement import Demand, Node, Placement, place, place_on_new_nodes
from roadsight.training.run import DistributedConfig

_log = logging.getLogger(__name__)

MAX_PLACEMENTS = 10
_SETTLING_SECONDS = 5  # Ray takes a moment to free what the last workers held


class ClusterView(NamedTuple):
    """A cluster's resources at one moment."""

    nodes: Sequence[Node]
    free: Sequence[Node]
    limits: Node  # the CPUs and GPUs that it has, or that its autoscaler may add up to

    def can_grow(self, resource: str) -> bool:
        return self.limits[resource] > sum(node.get(resource, 0) for node in self.nodes)

    def require_room(self, distributed: DistributedConfig) -> None:
        workers = distributed.workers
        for kind in ("CPU", "GPU") if distributed.device == "cuda" else ("CPU",):
            if self.limits[kind] < workers:
                needed = f"{workers} workers need {workers} {kind}s"
                raise RoadsightError(f"{needed}, and the cluster can have at most {self.limits[kind]:g}")

    def require_fit(self, demand: Demand, placement: Placement) -> None:
        """Ray would wait for ever for a node of the size that was lost."""
        largest = place(self.nodes, demand._replace(trials=1))
        if (largest is None or largest.cpus < placement.cpus) and not self.can_grow(demand.resource):
            raise PlacementError("no node is left that fits a worker")


def train_placed(train: Callable[[Placement], None], demand: Demand, look: Callable[[], ClusterView]) -> None:
    """Call `train`, and call it again with a new placement whenever it raises a `PlacementError`."""
    threads = None
    for attempt in range(MAX_PLACEMENTS):
        placement = _wait_for_room(demand, look, may_grow=attempt == 0)
        threads = threads or placement.cpus  # the same number gives the same weights
        if placement.trials > 1:
            _log.info("Training %d trials at a time", placement.trials)
        try:
            return train(placement._replace(threads=threads))
        except PlacementError as error:
            cause = error
        if isinstance(cause, NodeMemoryError):
            demand, threads = demand._replace(trials=placement.trials // 2), None
        _log.warning("Workers were lost; sharing out the cluster again, and going on from the last checkpoints")
    raise RoadsightError(f"Ray could not keep the workers running: {cause}")


def _wait_for_room(demand: Demand, look: Callable[[], ClusterView], may_grow: bool) -> Placement:
    """Take what is free, so that other work on the cluster never blocks a start for good."""
    started, has_told = time.monotonic(), False
    while True:
        cluster = look()
        cluster.require_room(demand.distributed)
        whole, free = place(cluster.nodes, demand), place(cluster.free, demand)
        if cluster.can_grow(demand.resource) and (free is None or (may_grow and free.trials < demand.trials)):
            _log.info("Asking the autoscaler for more nodes")
            return place_on_new_nodes(cluster.limits, demand if may_grow else demand._replace(trials=1))
        if whole is None:
            raise RoadsightError("the cluster has too few nodes with both a GPU and a CPU")
        has_settled = time.monotonic() - started > _SETTLING_SECONDS
        if free and (free == whole or has_settled):
            return free
        if has_settled and not has_told:
            _log.info("Waiting for %ss that other work on the cluster holds", demand.resource)
            has_told = True
        time.sleep(0.2)
