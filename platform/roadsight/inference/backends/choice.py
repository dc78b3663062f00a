"""Pick the fastest runtime that keeps a model's accuracy."""

import importlib.util
from typing import get_args

import torch

from model_defs.user_blocks import BlockFile
from roadsight.errors import RoadsightError
from roadsight.inference.backends.network import Network
from roadsight.inference.backends.pytorch import TorchNetwork
from roadsight.inference.card import StoredModel
from roadsight.inference.hardware import default_device
from roadsight.inference.model_files import load_network
from roadsight.inference.prediction import Backend


def open_network(
    stored: StoredModel, blocks: BlockFile, device: torch.device | None, backend: Backend, threads: int | None
) -> Network:
    """Load a model into `backend`. "auto" is OpenVINO for an export, and on a CPU for our own layers."""
    if backend not in get_args(Backend):
        raise RoadsightError(f"unknown back end '{backend}'; there are {', '.join(get_args(Backend))}")
    spec, device = stored.card.detector.spec, device or default_device()
    has_openvino = importlib.util.find_spec("openvino") is not None
    if backend == "auto":
        # Tracing freezes whatever other people's layers decide from their input. An export has been checked for that.
        converts = device.type == "cpu" and spec.is_static and has_openvino
        backend = "openvino" if stored.exported or converts else "torch"
    if backend == "torch":
        if threads:
            torch.set_num_threads(threads)
        return TorchNetwork(load_network(stored, blocks), spec, device)

    if not has_openvino:
        raise RoadsightError("OpenVINO is not installed; the torch back end runs the model's fp32 weights without it")
    if not (stored.exported or spec.is_static):
        hint = "run `roadsight export` on it first" if spec.is_yolo else "it runs in PyTorch only"
        raise RoadsightError(f"{stored.card.detector.name} cannot be converted for OpenVINO here: {hint}")
    return _in_openvino(stored, blocks, threads or torch.get_num_threads())


def _in_openvino(stored: StoredModel, blocks: BlockFile, threads: int) -> Network:
    from roadsight.inference.backends.converted_cache import converted
    from roadsight.inference.backends.openvino_network import OpenVinoNetwork, has_bf16

    spec, export = stored.card.detector.spec, stored.card.export
    # bf16 cannot hold where a deformable convolution samples, and other people's layers may be as delicate.
    takes_bf16 = has_bf16() and spec.is_static and not spec.deformable
    precision = "int8" if export and export.int8 else "bf16" if takes_bf16 else "fp32"
    return OpenVinoNetwork(stored.exported or converted(stored, blocks), precision, threads)
