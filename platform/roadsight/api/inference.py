"""Score, open and import models."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

from data_connectors.storage import Address, open_store, read_file
from model_defs.errors import ModelError
from roadsight.api.inputs import open_data, read_blocks
from roadsight.errors import RoadsightError

if TYPE_CHECKING:
    from roadsight.evaluation.scores import Scores
    from roadsight.inference.card import Blueprint
    from roadsight.inference.predictor import Predictor

_log = logging.getLogger(__name__)


def evaluate(
    model: Address, data: Address, *, split: str = "val", format: str | None = None, blocks: Address | None = None
) -> Scores:
    """COCO scores of a model on one split of a dataset, whose labels are read as the model's run read its own."""
    from data_connectors.relabel import LabelConfig, relabel
    from roadsight.documents import validate
    from roadsight.inference.card import read_model

    stored = read_model(open_store(model))
    labels = stored.card.lineage.config["labels"] if stored.card.lineage else {}
    dataset = relabel(open_data(data, format), validate(LabelConfig, labels, model))
    if split == "val" and not dataset.has_own_split:
        # A fresh automatic split could hold images that the model was trained on.
        keys = {record.key for record in dataset.records}
        held_out = keys & set(stored.card.lineage.held_out if stored.card.lineage else ())
        which = f"the {len(held_out)} images that training held out" if held_out else f"all {len(keys)} images"
        _log.warning("The data has no val split, so %s are scored", which)
        dataset = dataset.validating_on(held_out or keys)
    dataset.split(split)

    from roadsight.evaluation import dataset_scoring
    from roadsight.inference.predictor import Predictor

    return dataset_scoring.evaluate(Predictor.load(stored, read_blocks(blocks)), dataset, split)


def load(model: Address, *, blocks: Address | None = None) -> Predictor:
    """Open a MODEL folder; call `.predict(image)` on the result."""
    from roadsight.inference.card import read_model

    stored = read_model(open_store(model))

    from roadsight.inference.predictor import Predictor

    return Predictor.load(stored, read_blocks(blocks))


def import_weights(
    file: Address, model: str, out: Address, *, classes: Sequence[str] | None = None, cfg: Address | None = None
) -> Blueprint:
    """Make a MODEL from a YOLOv5 6.x or 7.0 `.pt`, or from Darknet `.weights` and their `cfg`. No code in it is run."""
    from model_defs.catalog import resolve
    from roadsight.inference.card import ModelCard

    resolve(model)
    content, store = read_file(file), open_store(out)
    if store.exists(ModelCard.FILE):
        raise RoadsightError(f"{store.address} already holds a model; choose another --out")

    from roadsight.inference import importing

    try:
        return importing.import_weights(
            content, model, store, classes, read_file(cfg).decode("latin-1") if cfg else None
        )
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from error
