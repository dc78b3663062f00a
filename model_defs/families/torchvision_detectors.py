"""torchvision's Faster R-CNN and SSD behind our interface. Their class 0 is the background."""

from abc import abstractmethod
from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator

from model_defs.backbones.zf import ZFNet
from model_defs.blocks.conv import fold_pair
from model_defs.class_map import ClassMap
from model_defs.detector import Candidates, Dense, Detector, as_input
from model_defs.losses.targets import Targets
from model_defs.spec import LossConfig

MAX_DETECTIONS = 1000
_GREY = 114 / 255


class _TorchvisionDetector(Detector):
    _class_layers: str  # the path of the layers whose outputs depend on the classes

    def __init__(self, network: Any, dense_parts: list[nn.Module]) -> None:
        super().__init__()
        self.network = network
        for part in dense_parts:  # these may run in bf16; the box arithmetic between them must not
            part.register_forward_hook(_outputs_in_fp32)

    @abstractmethod
    def _terms(self, losses: dict[str, Tensor]) -> list[Tensor]:
        """The `loss_terms`, from the losses as torchvision names them."""

    def loss(self, images: Tensor, targets: Targets, config: LossConfig) -> Tensor:
        owned = [targets.images == place for place in range(len(images))]
        labelled = [{"boxes": targets.boxes[own], "labels": targets.labels[own] + 1} for own in owned]
        terms = torch.stack(self._terms(self.network(list(_without_ignored(images, targets)), labelled)))
        return terms * terms.new_tensor([config.weight(term) for term in self.loss_terms])

    def _candidates(self, images: Tensor) -> Candidates:
        found = self.network(list(images))
        boxes, scores, labels = (torch.cat([one[part] for one in found]) for part in ("boxes", "scores", "labels"))
        places = torch.cat([torch.full_like(one["labels"], place) for place, one in enumerate(found)])
        return Candidates(boxes, scores, labels - 1, places)

    def remap_classes(self, source: Mapping[str, Tensor], classes: ClassMap) -> dict[str, Tensor]:
        """The last layers are kept only for the very same classes."""
        if classes.is_identity:
            return dict(source)
        return {name: tensor for name, tensor in source.items() if not name.startswith(f"{self._class_layers}.")}

    def fold_batch_norms(self) -> None:
        for module in list(self.eval().modules()):
            for (name, layer), (next_name, _) in list(pairwise(module.named_children())):
                if isinstance(layer, nn.Conv2d):  # in these networks a norm is declared right after its convolution
                    fold_pair(module, name, next_name)


class FasterRCNN(_TorchvisionDetector):
    loss_terms = ("box", "objectness", "classification")
    _class_layers = "network.roi_heads.box_predictor"

    def __init__(self, classes: int, zf: bool) -> None:
        options: dict[str, Any] = {"num_classes": classes + 1, "box_detections_per_img": MAX_DETECTIONS}
        if zf:
            # One feature map, so it takes all the sizes that the pyramid spreads over five.
            anchors = AnchorGenerator(sizes=((32, 64, 128, 256, 512),), aspect_ratios=((0.5, 1.0, 2.0),))
            network = detection.FasterRCNN(ZFNet(), rpn_anchor_generator=anchors, **options)
        else:
            network = detection.fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, **options)
        network.transform.resize = _unresized  # frames already have the scale that the run chose
        super().__init__(network, [network.backbone, network.rpn.head, network.roi_heads.box_predictor])

    def forward(self, images: Tensor) -> list[Tensor]:
        """The dense layers alone, with the second stage on as many blank regions as inference proposes."""
        features, heads = self.network.backbone(images), self.network.roi_heads
        objectness, boxes = self.network.rpn.head(list(features.values()) if isinstance(features, dict) else [features])
        count = len(images) * self.network.rpn.post_nms_top_n()
        regions = images.new_zeros(count, self.network.backbone.out_channels, *heads.box_roi_pool.output_size)
        return [*objectness, *boxes, *heads.box_predictor(heads.box_head(regions))]

    def _terms(self, losses: dict[str, Tensor]) -> list[Tensor]:
        return [
            losses["loss_rpn_box_reg"] + losses["loss_box_reg"],
            losses["loss_objectness"],
            losses["loss_classifier"],
        ]

    def detect(self, pixels: Tensor, min_score: float, dense: Dense) -> Candidates:
        self.network.roi_heads.score_thresh = min_score
        return self._candidates(as_input(pixels))

    def output_layers(self) -> list[nn.Module]:
        return [self.network.rpn.head.cls_logits, self.network.rpn.head.bbox_pred, self.network.roi_heads.box_predictor]


class SSD(_TorchvisionDetector):
    loss_terms = ("box", "classification")
    _class_layers = "network.head"

    def __init__(self, classes: int) -> None:
        network = detection.ssd300_vgg16(
            weights=None, weights_backbone=None, num_classes=classes + 1, detections_per_img=MAX_DETECTIONS
        )
        super().__init__(network, [network.backbone, network.head])

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.network.backbone(nn.functional.interpolate(images, self.network.transform.fixed_size))
        return list(self.network.head(list(features.values())).values())

    def _terms(self, losses: dict[str, Tensor]) -> list[Tensor]:
        return [losses["bbox_regression"], losses["classification"]]

    def detect(self, pixels: Tensor, min_score: float, dense: Dense) -> Candidates:
        self.network.score_thresh = min_score
        # SSD stretches its input to a square. It was trained on squares, so padding to one keeps objects' shapes.
        height, width = pixels.shape[1:3]
        padding = (0, max(height - width, 0), 0, max(width - height, 0))
        return self._candidates(nn.functional.pad(as_input(pixels), padding, value=_GREY))

    def output_layers(self) -> list[nn.Module]:
        return [self.network.head]


def _outputs_in_fp32(module: nn.Module, inputs: Any, outputs: Any) -> Any:
    return tree_map_only(Tensor, Tensor.float, outputs)


def _unresized(image: Tensor, target: Any = None) -> tuple[Tensor, Any]:
    return image, target


def _without_ignored(images: Tensor, targets: Targets) -> Tensor:
    """torchvision knows no ignored regions, so they are filled with grey, all but the labelled objects in them."""
    if not len(targets.ignored_boxes):
        return images
    hidden = images.new_zeros(len(images), 1, *images.shape[2:], dtype=torch.bool)
    for boxes, owners, hide in (
        (targets.ignored_boxes, targets.ignored_images, True),
        (targets.boxes, targets.images, False),
    ):
        for (x1, y1, x2, y2), owner in zip(boxes.round().long().tolist(), owners.tolist(), strict=True):
            hidden[owner, :, y1:y2, x1:x2] = hide
    return torch.where(hidden, _GREY, images)
