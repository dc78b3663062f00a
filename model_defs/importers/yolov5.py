"""Checkpoints of YOLOv5 6.x and 7.0."""

import re

import torch
from torch import Tensor

from model_defs.errors import ModelError
from model_defs.importers import Imported
from model_defs.importers.inert_pickle import Inert, load_inert

_DEFAULT_IMAGE_SIZE = 640
_STRIDES = [8, 16, 32]
_STANDARD_MODULES = {
    *("Model", "DetectionModel", "Detect", "Conv", "C3", "Bottleneck", "SPPF", "Concat"),
    *("Sequential", "ModuleList", "Conv2d", "BatchNorm2d", "SiLU", "MaxPool2d", "Upsample"),
}

# Their layers are numbered; ours are named.
_C3 = {"cv1": "enter", "cv2": "bypass", "cv3": "join", "m": "blocks"}
_LAYERS: dict[int, tuple[str, dict[str, str]]] = {
    0: ("backbone.stem", {}),
    **{2 * n + 1: (f"backbone.stages.{4 << n}.0", {}) for n in range(4)},
    **{2 * n + 2: (f"backbone.stages.{4 << n}.1", _C3) for n in range(4)},
    9: ("pyramid", {"cv1": "enter", "cv2": "join"}),
    10: ("neck.narrow.32", {}),
    13: ("neck.top_down.16.block", _C3),
    14: ("neck.narrow.16", {}),
    17: ("neck.top_down.8.block", _C3),
    18: ("neck.shrink.8", {}),
    20: ("neck.bottom_up.16.block", _C3),
    21: ("neck.shrink.16", {}),
    23: ("neck.bottom_up.32.block", _C3),
}
_DETECT = "model.24."


def read_yolov5(content: bytes) -> Imported:
    """Read a YOLOv5 checkpoint's weights, under our layers' names, with its classes, anchors and image size."""
    checkpoint = load_inert(content)
    model = (checkpoint.get("ema") or checkpoint.get("model")) if isinstance(checkpoint, dict) else checkpoint
    if not isinstance(model, Inert):
        raise ModelError("it holds no YOLOv5 model; give a checkpoint as training wrote it, such as best.pt")
    try:
        modules = dict(model.walk())
    except (RecursionError, AttributeError) as error:
        raise ModelError("its modules do not form a model") from error
    if others := sorted({type(module).__name__ for module in modules.values()} - _STANDARD_MODULES):
        raise ModelError(f"it is not a standard YOLOv5 6.x or 7.0 detector: it has {', '.join(others)} layers")

    tensors = {
        name: tensor.float() if tensor.is_floating_point() else tensor for name, tensor in model.tensors().items()
    }
    anchors = tensors.get(f"{_DETECT}anchors")
    if anchors is None or anchors.shape != (3, 3, 2):
        raise ModelError("it is not a standard YOLOv5 6.x or 7.0 detector with three outputs of three anchors")
    in_pixels = anchors * torch.tensor(_STRIDES).view(3, 1, 1)  # they are stored in cells

    names = model.get("names")
    if not isinstance(names, list | dict):
        raise ModelError("it holds no class names")
    classes = [str(names[number]) for number in range(len(names))]
    options = checkpoint.get("opt") if isinstance(checkpoint, dict) else None
    size = options.get("imgsz") if isinstance(options, dict) else None
    sizes = [(width, height) for width, height in in_pixels.view(-1, 2).tolist()]
    return Imported(_renamed(tensors), classes, sizes, size if isinstance(size, int) else _DEFAULT_IMAGE_SIZE)


def _renamed(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {our_name(name): tensor for name, tensor in tensors.items() if not name.startswith(f"{_DETECT}anchor")}


def our_name(name: str) -> str:
    """A name that has no place in our model is returned as it is."""
    if output := re.fullmatch(rf"{_DETECT}m\.([012])\.(\w+)", name):
        return f"head.outputs.{_STRIDES[int(output[1])]}.{output[2]}"
    layer = re.fullmatch(r"model\.(\d+)\.(\w+)(\..+)", name)
    if not layer or int(layer[1]) not in _LAYERS:
        return name
    prefix, parts = _LAYERS[int(layer[1])]
    inner = layer[3].replace(".cv1.", ".branch.0.").replace(".cv2.", ".branch.1.")
    return f"{prefix}.{parts.get(layer[2], layer[2])}{inner}".replace(".bn.", ".norm.")
