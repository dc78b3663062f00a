"""Score, open and import models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from data_connectors.storage import Address, open_store, read_file
from model_defs.errors import ModelError
from roadsight.api.inputs import open_data, read_blocks
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Backend
from roadsight.inference.shipped import model_store

if TYPE_CHECKING:
    from roadsight.evaluation.scores import Scores
    from roadsight.inference.card import DetectorConfig
    from roadsight.inference.predictor import Predictor


def evaluate(
    model: Address,
    data: Address,
    *,
    split: str = "val",
    classes: Sequence[str] | None = None,
    merge: Mapping[str, str] | None = None,
    format: str | None = None,
    backend: Backend = "auto",
    tiles: bool | None = None,
    image_size: int | None = None,
    blocks: Address | None = None,
) -> Scores:
    """COCO scores of a model on one split of a dataset, less any val or test images that it was trained on.

    `merge` renames classes of the data, as `{"Vehicle": "Car"}`, and `classes` names those of the model's that are
    scored. The other options are those of `load`.
    """
    from roadsight.evaluation.selection import select
    from roadsight.inference.card import read_model

    stored = read_model(model_store(model))
    selection = select(stored.card, open_data(data, format), split, classes, merge)

    from roadsight.evaluation import dataset_scoring
    from roadsight.inference.predictor import Predictor

    predictor = Predictor.load(stored, read_blocks(blocks), backend=backend, tiles=tiles, image_size=image_size)
    return selection.described(dataset_scoring.evaluate(predictor, selection.scored))


def load(
    model: Address,
    *,
    backend: Backend = "auto",
    threads: int | None = None,
    tiles: bool | None = None,
    image_size: int | None = None,
    blocks: Address | None = None,
) -> Predictor:
    """Open a MODEL folder; call `.predict(image)` on the result.

    `backend` is by default the fastest that keeps accuracy, and `threads` the most cores that it may use. `tiles` says
    whether a frame much larger than those of training is searched at their scale: by default it is if objects would be
    lost. `image_size` resizes every frame to that long side instead.
    """
    from roadsight.inference.card import read_model

    stored = read_model(model_store(model))

    from roadsight.inference.predictor import Predictor

    own_blocks = read_blocks(blocks)
    return Predictor.load(stored, own_blocks, backend=backend, threads=threads, tiles=tiles, image_size=image_size)


def import_weights(
    file: Address, model: str, out: Address, *, classes: Sequence[str] | None = None, cfg: Address | None = None
) -> DetectorConfig:
    """Make a MODEL from a YOLOv5 6.x or 7.0 `.pt`, or from Darknet `.weights` and their `cfg`. No code in it is run."""
    from model_defs.catalog import resolve
    from roadsight.inference.card import WEIGHTS_FILE, ModelCard

    resolve(model)
    content, store = read_file(file), open_store(out)
    if store.exists(ModelCard.FILE) or store.exists(WEIGHTS_FILE):
        raise RoadsightError(f"{store.address} already holds a model; choose another --out")

    from roadsight.inference import importing

    try:
        return importing.import_weights(
            content, model, store, classes, read_file(cfg).decode("latin-1") if cfg else None
        )
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from error
