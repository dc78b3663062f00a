"""Post-training quantisation to INT8, by NNCF."""

import contextlib
import logging
import sys
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from data_connectors.dataset import Dataset
from data_connectors.errors import ImageError
from roadsight.errors import RoadsightError
from roadsight.inference.backends.openvino_library import ov
from roadsight.inference.card import DetectorConfig
from roadsight.inference.preprocessing import pyramid
from roadsight.inference.sources import read_images

_IMAGES, MAX_SIDE = 128, 640


def calibration_inputs(dataset: Dataset, detector: DetectorConfig) -> list[NDArray[np.uint8]]:
    """Training images as the model sees them. Of a large one, the part around one of its objects."""
    random, records = np.random.default_rng(0), dataset.split("train")
    sampled = [records[int(row)] for row in random.permutation(len(records))[:_IMAGES]]
    chosen = {record.key: record for record in sampled}
    inputs = []
    for key, frame in read_images(dataset.store, list(chosen)):
        if isinstance(frame, ImageError):
            continue
        scale, objects = detector.scaling.for_frame(frame.shape[1], frame.shape[0]), chosen[key].boxes
        pixels = next(pyramid([frame], [scale], torch.device("cpu"))).pixels.numpy()
        centre = random.choice(objects).reshape(2, 2).mean(axis=0) * scale if len(objects) else np.zeros(2)
        room = np.maximum(np.array(pixels.shape[2:0:-1]) - MAX_SIDE, 0)
        left, top = np.clip(centre - MAX_SIDE / 2, 0, room).astype(int)
        inputs.append(pixels[:, top : top + MAX_SIDE, left : left + MAX_SIDE].copy())
    if not inputs:
        raise RoadsightError(f"no training image of {dataset.store.address} can be decoded")
    return inputs


def quantise(graph: ov.Model, inputs: Sequence[NDArray[np.uint8]]) -> ov.Model:
    """Quantise a graph to INT8, calibrating on `inputs`."""
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF imports it, and it looks for CUDA
    import nncf  # after OpenVINO, whose telemetry is then off

    nncf.set_log_level(logging.ERROR)
    # Weights get 7 bits: without VNNI, a processor's sums of 8-bit products saturate, and an export may run on any.
    advanced = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    with contextlib.redirect_stdout(sys.stderr):  # its progress bars
        return nncf.quantize(
            graph,
            nncf.Dataset(inputs),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(inputs),
            ignored_scope=nncf.Scope(names=_arithmetic_of_positions(graph), validate=False),
            advanced_parameters=advanced,
        )


def _arithmetic_of_positions(graph: ov.Model) -> list[str]:
    """What turns a convolution's outputs into boxes, or into places to sample at. Neither fits in 8 bits."""
    names, waiting = set(), list(graph.get_results())
    waiting += [node.input_value(1).get_node() for node in graph.get_ops() if node.get_type_name() == "GridSample"]
    while waiting:
        node = waiting.pop()
        if node.get_type_name() not in ("Convolution", "ShapeOf") and node.get_friendly_name() not in names:
            names.add(node.get_friendly_name())
            waiting += [source.get_node() for source in node.input_values()]
    return sorted(names)
