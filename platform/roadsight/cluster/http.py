"""The HTTP interface of a served model."""

from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.responses import JSONResponse

from data_connectors.errors import ImageError
from roadsight.inference.prediction import DEFAULT_MIN_SCORE
from roadsight.inference.predictor import Predictor

MODEL_NAME = "default"
MAX_BODY_BYTES = 64 << 20


def create_app(predictor: Predictor) -> FastAPI:
    app = FastAPI(title="roadsight", docs_url=None, redoc_url=None)  # those pages load scripts from the network
    one_at_a_time = CapacityLimiter(1)  # one image already keeps all of a replica's cores busy

    @app.post("/v1/models/{name}/detect")
    async def detect(
        name: str,
        request: Request,
        min_score: Annotated[float, Query(ge=0, le=1)] = DEFAULT_MIN_SCORE,
        image: Annotated[str | None, Query(description="A name to repeat in the answer")] = None,
    ) -> JSONResponse:
        """Detect objects in the image whose bytes are the request's body."""
        if name != MODEL_NAME:
            raise HTTPException(404, f"no model is called '{name}'; this server has '{MODEL_NAME}'")
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "send the image's bytes as the body, as with curl --data-binary @FILE")
        content = await _body(request)
        try:
            prediction = await to_thread.run_sync(predictor.predict, content, min_score, image, limiter=one_at_a_time)
        except ImageError as error:
            raise HTTPException(400, str(error)) from error
        return JSONResponse(prediction)

    return app


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, f"the body is over {MAX_BODY_BYTES >> 20} MiB")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    if not body:
        raise HTTPException(400, "the body is empty; send an image's bytes")
    return bytes(body)
