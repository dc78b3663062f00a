"""What passes between the gateway and a replica."""

from typing import NamedTuple, Protocol

from roadsight.documents import Frozen
from roadsight.inference.prediction import Filters
from roadsight.registry.names import Reference


class DetectRequest(NamedTuple):
    model: Reference
    content: bytes
    pixels: int  # as its header claims
    name: str
    filters: Filters
    annotate: bool


class Answer(NamedTuple):
    body: bytes  # JSON, or an annotated JPEG
    version: int
    batch: int  # how many requests it was worked out with


class ErrorResponse(NamedTuple):
    status: int
    cause: str


class ServedModel(Frozen):
    name: str
    aliases: dict[str, int]
    version: int | None = None  # that answers for the bare name; null while none is loaded
    classes: tuple[str, ...] = ()
    min_score: float | None = None
    backend: str | None = None
    fault: str | None = None  # why `live` cannot be loaded


class Replicas(Protocol):
    async def detect(self, job: DetectRequest) -> Answer | ErrorResponse: ...

    async def models(self) -> list[ServedModel] | ErrorResponse: ...
