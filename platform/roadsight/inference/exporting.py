"""A stored model with an exported network beside its weights."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch

from data_connectors.dataset import Dataset
from model_defs.graph import Graph
from model_defs.spec import LARGEST_STRIDE
from model_defs.user_blocks import BlockFile
from roadsight.errors import RoadsightError
from roadsight.inference.backends import conversion
from roadsight.inference.backends.openvino_library import ov
from roadsight.inference.backends.openvino_network import read_graph
from roadsight.inference.card import Export, StoredModel
from roadsight.inference.model_files import load_network
from roadsight.inference.prediction import ExportFormat

CPU = torch.device("cpu")

_BOX_TOLERANCE, _SCORE_TOLERANCE, _RELATIVE_TOLERANCE = 0.05, 1e-3, 0.01
MIN_CLOSE_FRACTION = 0.999  # a network can blow up a rounding error here and there


def converted(stored: StoredModel, blocks: BlockFile, format: ExportFormat) -> StoredModel:
    """Add an exported network to a model, after checking that it gives the original's boxes."""
    model, failure = load_network(stored, blocks), f"{stored.card.detector.name} cannot be exported for {format}"
    try:
        files = conversion.to_onnx(model) if format == "onnx" else conversion.to_openvino(model)
        agrees = _agrees(Graph(model), files)
    except Exception as error:  # tracers and converters raise all kinds, on layers that are not ours
        raise RoadsightError(f"{failure}: {' '.join(str(error.__cause__ or error).split())[:400]}") from error
    if not agrees:
        raise RoadsightError(f"{failure}: its boxes would differ. Does one of its layers branch on its input?")
    return _with(stored, format, files, int8=False)


def quantised(exported: StoredModel, dataset: Dataset) -> StoredModel:
    """Quantise an exported model to INT8, calibrating on the dataset's train split."""
    from roadsight.inference.backends.quantisation import calibration_inputs, quantise

    graph = quantise(read_graph(exported.exported), calibration_inputs(dataset, exported.card.detector))
    return _with(exported, "openvino", conversion.openvino_files(graph), int8=True)


def _with(stored: StoredModel, format: ExportFormat, files: tuple[bytes, ...], int8: bool) -> StoredModel:
    export = Export(format=format, int8=int8, sha256=tuple(hashlib.sha256(file).hexdigest() for file in files))
    return StoredModel(stored.card.model_copy(update={"export": export}), stored.weights, files)


def _agrees(original: Graph, files: Sequence[bytes]) -> bool:
    """On another input than it was traced with, of another shape."""
    pixels = np.random.default_rng(0).integers(256, size=(1, 3 * LARGEST_STRIDE, 7 * LARGEST_STRIDE, 3), dtype=np.uint8)
    found = ov.Core().compile_model(read_graph(files), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(pixels).to_tuple()
    with torch.inference_mode():
        expected = original(torch.from_numpy(pixels))
    return all(
        ours.shape == theirs.shape
        and np.isclose(ours, theirs.numpy(), _RELATIVE_TOLERANCE, tolerance).mean() >= MIN_CLOSE_FRACTION
        for ours, theirs, tolerance in zip(found, expected, (_BOX_TOLERANCE, _SCORE_TOLERANCE), strict=True)
    )
