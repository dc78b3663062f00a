"""Export a model for another runtime."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, get_args

from data_connectors.storage import Address, open_store
from roadsight.api.inputs import open_data, read_blocks
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.inference.prediction import ExportFormat
from roadsight.pipeline.destinations import empty_folder

if TYPE_CHECKING:
    from data_connectors.dataset import Dataset
    from roadsight.inference.card import ModelCard

_TOLERATED_LOSS = 0.01

_log = logging.getLogger(__name__)


class ExportResult(NamedTuple):
    model: str  # the folder
    network: str  # the file to hand to the runtime
    format: ExportFormat
    int8: bool
    AP_fp32: float | None
    AP: float | None
    AP_change: float | None


def export(
    model: Address,
    out: Address,
    *,
    format: ExportFormat | None = None,
    int8: bool = False,
    data: Address | None = None,
    data_format: str | None = None,
    classes: Sequence[str] | None = None,
    merge: Mapping[str, str] | None = None,
    blocks: Address | None = None,
) -> ExportResult:
    """Export a YOLO model for ONNX or OpenVINO, and check the result against the original.

    Args:
        model: A model's folder, local or on S3, or "vehicles" for the shipped one.
        out: An empty folder. It gets the network, and is a model's folder too.
        format: "onnx" or "openvino". By default "onnx", or "openvino" with `int8`.
        int8: Whether to quantise, calibrating on the train split.
        data: A dataset on whose val split the change of AP is measured. For INT8 it is by default the model's own.
        data_format: The labels' format, such as "coco". By default it is recognised.
        classes: Those of the model's classes that are scored. By default all.
        merge: Gives classes of the data the model's names, as `{"Vehicle": "Car"}`.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.

    Returns:
        The network's file, and the AP before and after if it was measured.
    """
    from roadsight.evaluation.selection import select
    from roadsight.inference.card import EXPORT_FILES, Validation
    from roadsight.inference.model import open_model

    format = format or ("openvino" if int8 else "onnx")
    if format not in get_args(ExportFormat):
        raise RoadsightError(f"unknown format '{format}'; there are {', '.join(get_args(ExportFormat))}")
    if int8 and format != "openvino":
        raise RoadsightError("INT8 is exported for OpenVINO only")
    original, own_blocks = open_model(model, read_blocks(blocks))
    card = original.card
    if not card.detector.spec.is_yolo:
        raise RoadsightError(f"only YOLO models can be exported, and this one is {card.detector.name}")
    if card.export:
        raise RoadsightError(f"{model} is an export; export the model that it was made from")
    dataset = open_data(data, data_format) if data else _own_data(card) if int8 else None
    val = None
    if dataset:
        selection = select(card, dataset, "val", classes, merge)
        dataset, val = selection.labelled, selection.scored
        dataset.split("train" if int8 else "all")
    target = empty_folder(open_store(out), "--out")

    from roadsight.evaluation.dataset_scoring import evaluate
    from roadsight.inference import exporting
    from roadsight.inference.predictor import Predictor

    _log.info("Converting %s for %s", card.detector.name, format)
    exported = exporting.converted(original, own_blocks, format)
    before = after = change = None
    if dataset and val:
        _log.info("Scoring the original on %d images", len(val.split("val")))
        before = evaluate(Predictor.load(original, own_blocks, exporting.CPU), val).AP
        if int8:
            _log.info("Calibrating on the train split")
            exported = exporting.quantised(exported, dataset)
        _log.info("Scoring the export")
        scores = evaluate(Predictor.load(exported, backend="auto"), val)
        after, change = scores.AP, None if scores.AP is None or before is None else scores.AP - before
        if int8:  # it is another model now, with scores and a best threshold of its own
            validation = Validation(**scores.model_dump(include=set(Validation.model_fields)))
            exported = exported._replace(card=exported.card.model_copy(update={"validation": validation}))
    exported.save(target)
    if change is not None and change < -_TOLERATED_LOSS:
        _log.warning("The export loses over %s AP. Consider serving the original", _TOLERATED_LOSS)
    return ExportResult(target.address, target.locate(EXPORT_FILES[format][0]), format, int8, before, after, change)


def _own_data(card: ModelCard) -> Dataset:
    needed = "INT8 is calibrated on the training data; name it with --data"
    if card.lineage is None:
        raise RoadsightError(needed)
    try:
        return open_data(card.lineage.data.source, card.lineage.data.format)
    except USER_ERRORS as error:
        raise RoadsightError(f"{needed} ({error})") from error
