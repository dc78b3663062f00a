from collections.abc import Mapping
from typing import Self

from pydantic import Field, model_validator

from roadsight.documents import Frozen
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Backend

MAX_CPUS = 4  # more cores serve more images as further replicas than as threads


class ServeSettings(Frozen):
    """The options of `roadsight serve`, which are also the `args` of a Serve config."""

    registry: str | None = None
    blocks: str | None = None
    backend: Backend = "auto"
    cpus: int | None = Field(None, ge=1)  # of each replica; by default the machine's, up to 4
    gpus: float | None = Field(None, ge=0, le=1)  # of each replica; by default 1 if there is any
    min_replicas: int = Field(1, ge=1)
    max_replicas: int | None = Field(None, ge=1)  # by default as many as fit
    max_requests: int = Field(64, ge=1)  # under way at once; more are refused
    max_models: int = Field(16, ge=1)  # in a replica's memory

    @model_validator(mode="after")
    def _replicas_in_order(self) -> Self:
        if self.max_replicas and self.max_replicas < self.min_replicas:
            raise ValueError("max_replicas is below min_replicas")
        return self

    def fitted(self, resources: Mapping[str, float]) -> Self:
        """With every size chosen, for a Ray cluster that has these resources and will not grow."""
        all_cpus, all_gpus = int(resources["CPU"]), resources.get("GPU", 0)
        gpus = min(all_gpus, 1) if self.gpus is None else self.gpus
        on_gpus = int(all_gpus / gpus) if gpus else None
        cpus = self.cpus or min(max(all_cpus // max(self.min_replicas, on_gpus or 1), 1), MAX_CPUS)
        fitting = all_cpus // cpus if on_gpus is None else min(all_cpus // cpus, on_gpus)
        if fitting < self.min_replicas:
            raise RoadsightError(
                f"the replicas need {self.min_replicas * cpus} CPUs and {self.min_replicas * gpus:g} GPUs, "
                f"and this machine has {all_cpus} and {all_gpus:g}"
            )
        most = min(self.max_replicas or fitting, fitting)
        return self.model_copy(update={"cpus": cpus, "gpus": gpus, "max_replicas": most})
