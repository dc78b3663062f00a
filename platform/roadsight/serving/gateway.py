"""The HTTP interface. It checks, counts and limits requests, and leaves the detecting to the replicas."""

import asyncio
import time
from collections.abc import Awaitable
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import Field

from roadsight.access import Guard
from roadsight.documents import Frozen
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import DEFAULT_IOU, Filters
from roadsight.registry.names import Reference
from roadsight.serving.messages import Answer, DetectRequest, ErrorResponse, Replicas, ServedModel
from roadsight.serving.metrics import Metrics
from roadsight.serving.openapi import DETECT
from roadsight.serving.uploads import Uploads

VERSION_HEADER = "Roadsight-Version"
_ANSWER_SECONDS, _STATUS_SECONDS = 120, 2


class Options(Frozen):
    min_score: float | None = Field(None, ge=0, le=1, description="By default, the model's own threshold")
    iou: float = Field(DEFAULT_IOU, ge=0, le=1, description="Of two boxes that overlap by more, the weaker goes")
    classes: list[str] = Field([], description="Keep only these, as a,b")
    image: str | None = Field(None, description="A name to repeat in the answer")
    annotate: bool = Field(False, description="Answer with a JPEG that has the boxes drawn on")

    @property
    def filters(self) -> Filters:
        classes = tuple(name.strip() for names in self.classes for name in names.split(","))
        return Filters(self.min_score, self.iou, classes or None)


def create_app(replicas: Replicas, max_requests: int, token: str | None) -> FastAPI:
    """Build the HTTP gateway to `replicas`, which takes up to `max_requests` at once."""
    app = FastAPIOffline(title="roadsight", version="1", redoc_url=None)
    app.add_middleware(Guard, token=token)
    uploads, metrics, slots = Uploads(), Metrics(), asyncio.Semaphore(max_requests)

    def require_room() -> None:
        if slots.locked():
            raise HTTPException(503, f"the server is busy with {max_requests} requests")

    @app.post("/v1/models/{name}/detect", **DETECT)
    async def detect(
        name: Annotated[str, Path(description="Such as `cars`, `cars@staging` or `cars@3`")],
        options: Annotated[Options, Query()],
        request: Request,
    ) -> Response:
        """Detect objects in an image, sent as the body or as the one file of a multipart upload."""
        model = _reference(name)
        require_room()
        async with uploads.read(request) as upload:
            require_room()  # a slow upload takes no slot
            image, started = options.image or upload.name or "image", time.perf_counter()
            job = DetectRequest(model, upload.content, upload.pixels, image, options.filters, options.annotate)
            async with slots:
                with metrics.under_way.track_inprogress():
                    answer: Answer = await _answer(replicas.detect(job), _ANSWER_SECONDS)
        metrics.answered(model.name, answer, time.perf_counter() - started)
        kind = "image/jpeg" if options.annotate else "application/json"
        return Response(answer.body, media_type=kind, headers={VERSION_HEADER: str(answer.version)})

    @app.get("/v1/models")
    async def models() -> list[ServedModel]:
        """The registry's models, and the version that answers for each."""
        return await _answer(replicas.models(), _STATUS_SECONDS)

    @app.get("/healthz")
    async def health() -> dict[str, str]:
        """200 while the server runs."""
        return {"status": "alive"}

    @app.get("/readyz")
    async def readiness() -> dict[str, str]:
        """200 while a replica answers and, unless there are no live models, can serve one. Otherwise 503."""
        served = await models()
        if not any(model.version for model in served) and (faults := [model.fault for model in served if model.fault]):
            raise HTTPException(503, faults[0])
        return {"status": "ready"}

    @app.get("/metrics", response_class=Response)
    async def prometheus() -> Response:
        """Metrics in Prometheus' text format."""
        try:
            served = await models()
        except HTTPException:
            served = []
        return Response(metrics.render(served), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        if request.method == "POST":
            metrics.requests.labels(error.status_code).inc()
        headers = {"Retry-After": "1"} if error.status_code == 503 else None
        return JSONResponse({"detail": error.detail}, error.status_code, headers)

    @app.exception_handler(RequestValidationError)
    async def refuse_query(request: Request, error: RequestValidationError) -> Response:
        return await refuse(request, HTTPException(422, "; ".join(map(_explain, error.errors()[:5]))))

    return app


def _explain(fault: dict[str, Any]) -> str:
    if fault["type"] == "extra_forbidden":
        return f"unknown parameter '{fault['loc'][-1]}'; the known ones are {', '.join(Options.model_fields)}"
    return f"{fault['loc'][-1]}: {fault['msg']}"


def _reference(name: str) -> Reference:
    try:
        return Reference.parse(name)
    except RoadsightError as error:
        raise HTTPException(404, str(error)) from error


async def _answer[T](pending: Awaitable[T | ErrorResponse], seconds: float) -> T:
    try:
        async with asyncio.timeout(seconds):
            answer = await pending
    except TimeoutError as error:
        raise HTTPException(503, f"no replica answered within {seconds} s") from error
    if isinstance(answer, ErrorResponse):
        raise HTTPException(*answer)
    return answer
