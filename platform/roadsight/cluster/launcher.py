"""Train on the cluster of the current session."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence

import ray
from ray import tune

from roadsight.cluster import internals
from roadsight.cluster.session import capacity
from roadsight.cluster.trials import TrialSpecs, run_experiment
from roadsight.training.launch import Resources
from roadsight.training.placement import Placement, demand_of
from roadsight.training.provisioning import ClusterView, train_placed
from roadsight.training.run import Run, TrainRequest


class OnRay:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.distributed = resources.distributed(capacity("GPU"), "the cluster can have at most")
        self._look().require_room(self.distributed)

    def expect(self, runs: Sequence[Run]) -> None:
        self._demand, self._streams = demand_of(runs), self.resources.at_once(runs)

    def launch(self, requests: Sequence[TrainRequest]) -> None:
        requests = list({request.run.name: request for request in requests}.values())  # equal rows share a run

        def train(placement: Placement) -> None:
            if len(requests) == 1 and placement.workers > 1:
                from roadsight.cluster.training import fit

                fit(requests[0], placement)
            elif pending := [request for request in requests if not request.is_over()]:
                specs, size = TrialSpecs(placement), min(self._streams, math.ceil(len(pending) / placement.trials))
                groups = itertools.batched(pending, size, strict=False)
                grid = [specs.make([request.run for request in group], [group[0].until]) for group in groups]
                options = {"config": {"spec": tune.grid_search(grid)}, "stop": {"training_iteration": 1}}
                self._experiment(placement, lambda: all(request.is_over() for request in pending), options)

        train_placed(train, self._demand, self._look)

    def sweep(self, options: Callable[[Placement], Mapping[str, object]], is_over: Callable[[], bool]) -> None:
        """Run an experiment with these options of `tune.run`. Its trials share a GPU by fractions of it."""
        demand = self._demand._replace(trials_per_gpu=self._streams if self.resources.runs_per_gpu else 1)
        train_placed(lambda placement: self._experiment(placement, is_over, options(placement)), demand, self._look)

    def measure[T](self, work: Callable[[], T]) -> T:
        if self.distributed.device == "cpu":
            return work()
        return ray.get(ray.remote(num_gpus=1)(lambda: work()).remote())

    def _experiment(self, placement: Placement, is_over: Callable[[], bool], options: Mapping[str, object]) -> None:
        run_experiment(placement, lambda: self._look().require_fit(self._demand, placement), is_over, **options)

    def _look(self) -> ClusterView:
        if self.distributed.workers > 1:
            internals.release_dead_trainers()
        nodes = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
        free = [resources for node, resources in internals.free_resources_by_node().items() if node in nodes]
        return ClusterView(list(nodes.values()), free, {kind: capacity(kind) for kind in ("CPU", "GPU")})
