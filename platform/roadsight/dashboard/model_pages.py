"""The registry: promote, roll back, and try a version on an image."""

import asyncio
import threading
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from fastapi import APIRouter, Request, Response

from data_connectors.images import decode, resize
from roadsight.dashboard.run_index import NotFoundError
from roadsight.dashboard.site import Form, Site, go_to
from roadsight.errors import RoadsightError
from roadsight.registry.catalog import Registry
from roadsight.registry.history import Version
from roadsight.registry.names import LIVE, Reference
from roadsight.reports.pages import colour, inline_jpeg
from roadsight.serving.uploads import Uploads

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor

MIN_SCORE = 0.01  # where the slider begins
MAX_SHOWN_SIDE = 1920

router = APIRouter()
_uploads, _one_image_at_a_time = Uploads(), threading.Lock()


@router.get("/models")
def models(site: Site) -> Response:
    return site.page("models.html", view=site.run_index.view(), models=site.registry.models())


@router.get("/models/{name}")
def model(site: Site, name: str) -> Response:
    try:
        registered = site.registry.model(name)
    except RoadsightError as error:
        raise NotFoundError(error) from error
    view = site.run_index.view()
    runs = {run.name: key for key, run in view.runs.items()}
    return site.page("model.html", view=view, model=registered, runs=runs, live=LIVE, lowest=MIN_SCORE)


@router.post("/promote")
def promote(site: Site, fields: Form) -> Response:
    run = site.run_index.view().run(fields.get("run", ""))
    source = site.run_index.store.child(f"{run.key}/model")
    return go_to("models", site.registry.promote(source, fields.get("name", ""), fields.get("alias", LIVE)).name)


@router.post("/models/{name}/alias")
def alias(site: Site, name: str, fields: Form) -> Response:
    site.registry.set_alias(Reference.parse(f"{name}@{fields.get('version', '')}"), fields.get("alias", LIVE))
    return go_to("models", name)


@router.post("/models/{name}/rollback")
def rollback(site: Site, name: str, fields: Form) -> Response:
    site.registry.rollback(name, fields.get("alias", LIVE))
    return go_to("models", name)


@router.post("/models/{name}/detect")
async def detect(site: Site, name: str, version: int, request: Request) -> dict[str, Any]:
    async with _uploads.read(request) as upload:
        return await asyncio.to_thread(_detect, site.registry, name, version, upload.content)


def _detect(registry: Registry, name: str, number: int, content: bytes) -> dict[str, Any]:
    """The picture goes back too, since a browser cannot show every kind that the decoder takes."""
    with _one_image_at_a_time:
        predictor, pixels = _predictor(registry, name, registry.model(name).version(number)), decode(content)
        return {
            **predictor.predict(pixels, MIN_SCORE),
            "picture": inline_jpeg(resize(pixels, min(MAX_SHOWN_SIDE / max(pixels.shape[:2]), 1))),
            "threshold": predictor.min_score,
            "colours": [(label, colour(place)) for place, label in enumerate(predictor.classes)],
        }


@lru_cache(maxsize=2)
def _predictor(registry: Registry, name: str, version: Version) -> Predictor:
    from roadsight.inference.predictor import Predictor

    return Predictor.load(registry.read(name, version))
