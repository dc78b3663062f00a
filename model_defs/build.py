from collections.abc import Sequence

from model_defs.anchors import published_anchors
from model_defs.detector import Detector
from model_defs.families.yolo import Yolo
from model_defs.families.yolo_parts import PARTS
from model_defs.spec import ModelSpec
from model_defs.user_blocks import NO_BLOCKS, BlockFile


def build_detector(
    spec: ModelSpec, classes: int, anchors: Sequence[tuple[float, float]] = (), blocks: BlockFile = NO_BLOCKS
) -> Detector:
    """A network with random weights."""
    if not spec.is_yolo:
        from model_defs.families.torchvision_detectors import SSD, FasterRCNN  # slow to import

        return SSD(classes) if spec.family == "ssd" else FasterRCNN(classes, zf=spec.family == "faster-rcnn-zf")
    return Yolo(
        spec, PARTS[spec.family](spec), classes, anchors or published_anchors(spec), blocks.select(spec.user_blocks)
    )
