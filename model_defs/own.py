"""roadsight's own models, and their changes from outside the four papers."""

from model_defs.spec import YOLO_FAMILIES, Change, ModelSpec


def points(spec: ModelSpec) -> ModelSpec:
    """A head with no anchors, whose scores say how well its boxes fit."""
    return spec.changed(*YOLO_FAMILIES, head="points")


def patches(spec: ModelSpec) -> ModelSpec:
    """One convolution to stride 4, in place of two. Features at stride 2 cost a CPU much memory traffic."""
    return spec.changed("yolov5", stem="patches")


def slim(spec: ModelSpec) -> ModelSpec:
    """Stride 32 is as wide as stride 16. It holds most of the weights, and does little for small objects."""
    return spec.changed("yolov5", slim=True)


CHANGES: dict[str, Change] = {"points": points, "patches": patches, "slim": slim}
FULL_MODEL = ("points", "slim", "patches")
