"""The training loop on Ray Train: runs side by side, each as DDP over gloo on CPUs or NCCL on GPUs."""

from collections.abc import Callable, Sequence

import ray

from roadsight.cluster.crew import Crew
from roadsight.cluster.session import capacity
from roadsight.cluster.shape import require_room
from roadsight.training.launch import Resources
from roadsight.training.run import Run, TrainRequest


class OnRay:
    """Launches jobs on the cluster of the current session. One crew does them all, since it is slow to start."""

    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.distributed = resources.distributed(capacity("GPU"), "the cluster can have at most")
        require_room(self.distributed)
        self._expected: Sequence[Run] = ()
        self._crew: Crew | None = None

    @property
    def crew(self) -> Crew:
        if self._crew is None:
            self._crew = Crew(self._expected, self.resources.at_once(self._expected))
        return self._crew

    def expect(self, runs: Sequence[Run]) -> None:
        self._expected = runs

    def launch(self, jobs: Sequence[TrainRequest]) -> None:
        self.crew.train(jobs)

    def measure[T](self, work: Callable[[], T]) -> T:
        self.dismiss()
        if self.distributed.device == "cpu":
            return work()
        return ray.get(ray.remote(num_gpus=1)(lambda: work()).remote())

    def dismiss(self, abruptly: bool = False) -> None:
        if self._crew:
            self._crew.end(abruptly)
            self._crew = None
