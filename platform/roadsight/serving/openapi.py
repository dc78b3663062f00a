"""What FastAPI cannot infer of the detection route, which reads and writes its bodies itself."""

from typing import Any

from pydantic import BaseModel, Field

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_REFUSALS = {
    400: "The body is empty, damaged or no image",
    404: "No such model, version or alias",
    413: "The body has too many bytes, or the image too many pixels",
    422: "A parameter is unknown or out of range, or the model has no such class",
    503: "The server is busy or cannot serve the model; see Retry-After",
}


class Detection(BaseModel):
    label: str
    score: float
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in pixels of the upright image")


class Prediction(BaseModel):
    image: str
    width: int
    height: int
    detections: list[Detection]


class Problem(BaseModel):
    detail: str


DETECT: dict[str, Any] = {
    "responses": {
        200: {"model": Prediction, "content": {"image/jpeg": {}}},
        **{status: {"model": Problem, "description": cause} for status, cause in _REFUSALS.items()},
    },
    "openapi_extra": {
        "requestBody": {
            "required": True,
            "content": {"multipart/form-data": {"schema": _FORM}, "application/octet-stream": {"schema": _FILE}},
        }
    },
}
