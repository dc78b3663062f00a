from typing import Self

from pydantic import Field, model_validator

from roadsight.documents import Frozen
from roadsight.inference.prediction import Backend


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
