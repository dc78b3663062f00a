"""Zhou Ke, Zhou Lawu and Huang Wenhao: real-time vehicle types on BIT-Vehicle."""

from model_defs.papers.song import p2
from model_defs.spec import Change, ModelSpec


def se_inside(spec: ModelSpec) -> ModelSpec:
    """Squeeze-and-excitation in each of the backbone's residual blocks, before the addition."""
    return spec.changed("yolov5", se_inside=True)


def se_outside(spec: ModelSpec) -> ModelSpec:
    """Squeeze-and-excitation on each of the backbone's residual blocks, after the addition."""
    return spec.changed("yolov5", se_outside=True)


def sc_yolo(spec: ModelSpec) -> ModelSpec:
    """Depthwise separable convolutions in place of the backbone's 3x3 ones."""
    return spec.changed("yolov5", separable=True)


def m_yolo(spec: ModelSpec) -> ModelSpec:
    """A fourth, shallow output: the same change as p2."""
    return p2(spec)


CHANGES: dict[str, Change] = {"se-inside": se_inside, "se-outside": se_outside, "sc-yolo": sc_yolo, "m-yolo": m_yolo}
FULL_MODEL = ("se-inside", "sc-yolo", "m-yolo")
