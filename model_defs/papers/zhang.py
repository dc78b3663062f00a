"""Zhang Hao, Dong Kailong, Gao Shangbing, Liu Bin, Hua Qifan and Zhang Ge: vehicles in aerial video."""

from model_defs.spec import YOLO_FAMILIES, Change, ModelSpec


def nhn(spec: ModelSpec) -> ModelSpec:
    """A neck at strides 4 to 32 that adds the backbone's features again at each output."""
    return spec.changed("yolov5", neck="nhn", strides=(4, 8, 16, 32))


def deconv(spec: ModelSpec) -> ModelSpec:
    """Transposed convolutions do the neck's upsampling."""
    return spec.changed("yolov5", upsampling="deconvolution")


def parallel(spec: ModelSpec) -> ModelSpec:
    """The neck fuses features by addition, not concatenation."""
    return spec.changed("yolov5", fusion="add")


def mrefe(spec: ModelSpec) -> ModelSpec:
    """At each output, amplify what the neck's features add to the backbone's."""
    return spec.changed(*YOLO_FAMILIES, mrefe=True)


CHANGES: dict[str, Change] = {"nhn": nhn, "deconv": deconv, "parallel": parallel, "mrefe": mrefe}
FULL_MODEL = ("nhn", "deconv", "parallel", "mrefe")
