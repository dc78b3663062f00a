"""Score, open and import models."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from data_connectors.storage import Address, open_store, read_file
from model_defs.errors import ModelError
from roadsight.api.inputs import open_data, read_blocks
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Backend

if TYPE_CHECKING:
    from data_connectors.dataset import Dataset
    from roadsight.evaluation.scores import Scores
    from roadsight.inference.card import Blueprint, ModelCard
    from roadsight.inference.predictor import Predictor

_log = logging.getLogger(__name__)


def evaluate(
    model: Address,
    data: Address,
    *,
    split: str = "val",
    format: str | None = None,
    backend: Backend = "auto",
    tiles: bool | None = None,
    image_size: int | None = None,
    blocks: Address | None = None,
) -> Scores:
    """COCO scores of a model on one split of a dataset. The other options are those of `load`."""
    from roadsight.inference.card import read_model

    stored = read_model(open_store(model))
    dataset = open_labelled_as(stored.card, data, format)
    dataset = with_val(dataset, stored.card) if split == "val" else dataset
    dataset.split(split)

    from roadsight.evaluation import dataset_scoring
    from roadsight.inference.predictor import Predictor

    predictor = Predictor.load(stored, read_blocks(blocks), backend=backend, tiles=tiles, image_size=image_size)
    return dataset_scoring.evaluate(predictor, dataset, split)


def open_labelled_as(card: ModelCard, data: Address, format: str | None) -> Dataset:
    """A dataset whose labels are read as the model's run read its own."""
    from data_connectors.relabel import LabelConfig, relabel
    from roadsight.documents import validate

    labels = card.lineage.config["labels"] if card.lineage else {}
    return relabel(open_data(data, format), validate(LabelConfig, labels, card.FILE))


def with_val(dataset: Dataset, card: ModelCard) -> Dataset:
    if dataset.has_own_split:
        return dataset
    # A fresh automatic split could hold images that the model was trained on.
    keys = {record.key for record in dataset.records}
    held_out = keys & set(card.lineage.held_out if card.lineage else ())
    which = f"the {len(held_out)} images that training held out" if held_out else f"all {len(keys)} images"
    _log.warning("The data has no val split, so %s are scored", which)
    return dataset.validating_on(held_out or keys)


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

    stored = read_model(open_store(model))

    from roadsight.inference.predictor import Predictor

    own_blocks = read_blocks(blocks)
    return Predictor.load(stored, own_blocks, backend=backend, threads=threads, tiles=tiles, image_size=image_size)


def import_weights(
    file: Address, model: str, out: Address, *, classes: Sequence[str] | None = None, cfg: Address | None = None
) -> Blueprint:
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
