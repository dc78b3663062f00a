"""Song, Chai and Zhang (2024): small road targets on KITTI. doi:10.12305/j.issn.1001-506X.2024.10.04"""

from model_defs.spec import YOLO_FAMILIES, Change, ModelSpec


def eiou(spec: ModelSpec) -> ModelSpec:
    """EIoU loss: penalise width and height apart, where CIoU penalises their ratio."""
    return spec.changed(*YOLO_FAMILIES, box_loss="eiou")


def cam(spec: ModelSpec) -> ModelSpec:
    """Context augmentation: mix dilated convolutions of the backbone's output."""
    return spec.changed(*YOLO_FAMILIES, cam=True)


def sppcspc_group(spec: ModelSpec) -> ModelSpec:
    """Grouped cross-stage pyramid pooling in place of SPPF."""
    return spec.changed("yolov5", pyramid="sppcspc-group")


def p2(spec: ModelSpec) -> ModelSpec:
    """One more output, at stride 4."""
    return spec.changed("yolov5", "yolov4", "yolov3", strides=sorted({4, *spec.strides}))


def c3_dcn(spec: ModelSpec) -> ModelSpec:
    """Deformable 3x3 convolutions in the backbone's last stage."""
    return spec.changed("yolov5", deformable=True)


def c2f(spec: ModelSpec) -> ModelSpec:
    """C2f blocks in place of C3, in backbone and neck."""
    return spec.changed("yolov5", csp="c2f")


def eca(spec: ModelSpec) -> ModelSpec:
    """Efficient channel attention in each of the backbone's residual blocks."""
    return spec.changed("yolov5", eca=True)


def hornet(spec: ModelSpec) -> ModelSpec:
    """HorNet's gated convolutions in place of the backbone's bottlenecks."""
    return spec.changed("yolov5", bottleneck="hornet")


def convnext(spec: ModelSpec) -> ModelSpec:
    """ConvNeXt blocks in place of the backbone's bottlenecks."""
    return spec.changed("yolov5", bottleneck="convnext")


CHANGES: dict[str, Change] = {"eiou": eiou, "cam": cam, "sppcspc-group": sppcspc_group, "p2": p2, "c3-dcn": c3_dcn}
COMPARISONS: dict[str, Change] = {"c2f": c2f, "eca": eca, "hornet": hornet, "convnext": convnext}
FULL_MODEL = ("eiou", "cam", "sppcspc-group", "p2", "c3-dcn")
