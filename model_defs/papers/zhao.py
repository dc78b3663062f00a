"""Zhao Jiaqi and Gao Gui (2021): YOLOv4-tiny with a third scale."""

from model_defs.spec import YOLO_FAMILIES, Change, ModelSpec


def third_scale(spec: ModelSpec) -> ModelSpec:
    """An output at stride 8 for YOLOv4-tiny."""
    return spec.changed("yolov4-tiny", strides=(8, 16, 32))


def zhao_loss(spec: ModelSpec) -> ModelSpec:
    """The plain sum of the three loss terms, divided by the number of matched anchors."""
    return spec.changed(*YOLO_FAMILIES, loss_per_match=True)


CHANGES: dict[str, Change] = {"third-scale": third_scale, "zhao-loss": zhao_loss}
FULL_MODEL = ("third-scale", "zhao-loss")
