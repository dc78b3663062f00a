"""Score, open and import models."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from data_connectors.storage import Address, open_store, read_file
from model_defs.errors import ModelError
from roadsight.api.inputs import open_data, read_blocks
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Backend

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
    """Score a model on a dataset with COCO's metrics.

    Val or test images that the model was trained on are left out.

    Args:
        model: A model's folder, local or on S3, or "vehicles" for the shipped one.
        data: The labelled dataset.
        split: "train", "val", "test" or "all".
        classes: Those of the model's classes that are scored. By default all.
        merge: Gives classes of the data the model's names, as `{"Vehicle": "Car"}`.
        format: The labels' format, such as "coco". By default it is recognised.
        backend: "torch", "openvino", or "auto" for the fastest that keeps accuracy.
        tiles: Whether a frame much larger than those of training is searched at their scale. By default it is if
            objects would be lost.
        image_size: Resizes every frame to this long side, in the place of tiles.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
    """
    from roadsight.evaluation.selection import select
    from roadsight.inference.model import open_model

    opened = open_model(model, read_blocks(blocks))
    selection = select(opened.card, open_data(data, format), split, classes, merge)

    from roadsight.evaluation import dataset_scoring

    predictor = opened.predictor(backend=backend, tiles=tiles, image_size=image_size)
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
    """Open a model for prediction. Call `.predict(image)` on the result.

    Args:
        model: A model's folder, local or on S3, or "vehicles" for the shipped one.
        backend: "torch", "openvino", or "auto" for the fastest that keeps accuracy.
        threads: The most cores that it may use.
        tiles: Whether a frame much larger than those of training is searched at their scale. By default it is if
            objects would be lost.
        image_size: Resizes every frame to this long side, in the place of tiles.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
    """
    from roadsight.inference.model import open_model

    opened = open_model(model, read_blocks(blocks))
    return opened.predictor(backend=backend, threads=threads, tiles=tiles, image_size=image_size)


def import_weights(
    file: Address, model: str, out: Address, *, classes: Sequence[str] | None = None, cfg: Address | None = None
) -> DetectorConfig:
    """Make a model from YOLOv5 or Darknet weights. No code in the file is run.

    Args:
        file: A YOLOv5 6.x or 7.0 `.pt`, or Darknet `.weights`.
        model: The architecture that it holds, such as "yolov5s".
        out: The folder to write, which must hold no model yet.
        classes: The classes' names, in the place of any that the file has.
        cfg: Darknet's `.cfg` file, for its anchors and image size.

    Returns:
        The model's architecture, classes and anchors.
    """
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
