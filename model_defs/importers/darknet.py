"""Darknet's `.weights`: a short header, then every layer's fp32 values in the order of its `.cfg`."""

import re
import struct
from collections.abc import Iterator

import numpy as np
import torch

from model_defs.anchors import published_anchors
from model_defs.blocks.conv import ConvNormAct
from model_defs.build import build_detector
from model_defs.errors import ModelError
from model_defs.importers import Imported
from model_defs.necks.darknet import Level
from model_defs.spec import ModelSpec

# What the authors' own .cfg files say, for weights that come without one.
_IMAGE_SIZES = {"yolov3": 416, "yolov4": 608, "yolov4-tiny": 416}
_TINY_ANCHORS = [(23.0, 27.0), (37.0, 58.0), (81.0, 82.0), (81.0, 82.0), (135.0, 169.0), (344.0, 319.0)]
_COCO_CLASSES = 80


def read_darknet(content: bytes, spec: ModelSpec, cfg: str | None) -> Imported:
    """The file holds neither names nor anchors: classes are numbered, and anchors come from `cfg`."""
    if spec.family not in _IMAGE_SIZES:
        raise ModelError(f"Darknet weights are for {', '.join(_IMAGE_SIZES)} models")
    values = _values(content)
    one, two = (sum(shape.numel() for _, shape in layout(spec, classes)) for classes in (1, 2))
    more_classes, rest = divmod(len(values) - one, two - one)
    if rest or more_classes < 0:
        raise ModelError(f"its {len(values):,} values fit no {spec.family} of any number of classes; is it cut short?")
    classes = 1 + more_classes

    names, shapes = zip(*layout(spec, classes), strict=True)
    pieces = values.split([shape.numel() for shape in shapes])
    tensors = {name: piece.view(shape) for name, piece, shape in zip(names, pieces, shapes, strict=True)}
    if cfg is not None:
        anchors, size = _from_cfg(cfg, spec)
    elif classes == _COCO_CLASSES:
        is_tiny = spec.family == "yolov4-tiny" and len(spec.strides) == 2
        anchors, size = _TINY_ANCHORS if is_tiny else published_anchors(spec), _IMAGE_SIZES[spec.family]
    else:
        raise ModelError(f"it was trained on {classes} classes, so its anchors may be its own: give its --cfg")
    return Imported(tensors, [str(number) for number in range(classes)], anchors, size)


def layout(spec: ModelSpec, classes: int) -> Iterator[tuple[str, torch.Size]]:
    """Our name and the shape of each tensor, in the file's order."""
    with torch.device("meta"):
        model = build_detector(spec, classes)
    state = model.state_dict()

    def names(path: str, module: torch.nn.Module) -> Iterator[str]:
        if isinstance(module, ConvNormAct):
            order = ("norm.bias", "norm.weight", "norm.running_mean", "norm.running_var", "conv.weight")
            yield from (path + part for part in order)
        for name, child in module.named_children():
            yield from names(f"{path}{name}.", child)
        if isinstance(module, Level):  # Darknet has each output layer right after its level
            yield from (f"head.outputs.{path.split('.')[-2]}.{part}" for part in ("bias", "weight"))

    return ((name, state[name].shape) for name in names("", model))


def _values(content: bytes) -> torch.Tensor:
    try:
        major, minor = struct.unpack_from("<ii", content)
        header = 20 if major * 10 + minor >= 2 else 16  # the count of images seen grew to 64 bits
        return torch.from_numpy(np.frombuffer(content, "<f4", offset=header).copy())
    except (struct.error, ValueError) as error:
        raise ModelError("it is not a whole Darknet weights file") from error


def _from_cfg(cfg: str, spec: ModelSpec) -> tuple[list[tuple[float, float]], int]:
    def numbers(key: str) -> list[list[float]]:
        lines = re.findall(rf"^\s*{key}\s*=([\d., \t]+)", cfg, re.MULTILINE)
        return [[float(number) for number in re.findall(r"\d+\.?\d*", line)] for line in lines]

    try:
        layers = []
        for mask, sides in zip(numbers("mask"), numbers("anchors"), strict=True):
            layers.append([(sides[2 * place], sides[2 * place + 1]) for place in map(int, mask)])
        size = int(max(numbers("width")[0] + numbers("height")[0]))
    except (IndexError, ValueError) as error:
        raise ModelError("its cfg needs a width, a height, and a mask and anchors in each [yolo] section") from error
    if re.search(r"^\s*new_coords\s*=\s*1", cfg, re.MULTILINE):
        raise ModelError("its cfg sets new_coords, as Scaled-YOLOv4 does, which decodes boxes another way")
    finest_first = layers if spec.family == "yolov4" else layers[::-1]
    return [anchor for layer in finest_first for anchor in layer], size
