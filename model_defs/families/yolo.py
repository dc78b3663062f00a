from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from model_defs.backbones.timm_features import TimmBackbone
from model_defs.blocks.context import CAM
from model_defs.blocks.mrefe import MREFE
from model_defs.class_map import ClassMap
from model_defs.detector import Candidates, Dense, Detector
from model_defs.errors import ModelError
from model_defs.families.yolo_parts import Parts
from model_defs.heads.anchor_head import AnchorHead
from model_defs.heads.point_head import PointHead
from model_defs.losses.aligned import ALIGNED_TERMS, aligned_loss
from model_defs.losses.targets import Targets
from model_defs.losses.yolo import ANCHOR_TERMS, level_errors, per_match_loss, yolov5_loss
from model_defs.spec import LossConfig, ModelSpec
from model_defs.user_blocks import Block, Place


class _Inserted(nn.Module):
    """Shape-keeping blocks, by name, on some of a set of features."""

    def __init__(self, blocks: Mapping[str, Block], place: Place, channels: Mapping[int, int]) -> None:
        super().__init__()
        self.at = {
            f"{name}@{stride}": stride for name, block in blocks.items() if block.at == place for stride in channels
        }
        for key, stride in self.at.items():
            self.add_module(key, blocks[key.partition("@")[0]].build(channels[stride]))

    def forward(self, features: Mapping[int, Tensor]) -> dict[int, Tensor]:
        changed = dict(features)
        for key, stride in self.at.items():
            changed[stride] = self.get_submodule(key)(changed[stride])
            if changed[stride].shape != features[stride].shape:
                before, after = (tuple(x[stride].shape[1:]) for x in (features, changed))
                raise ModelError(f"the block {key} must keep its input's shape, and turns {before} into {after}")
        return changed


class Yolo(Detector):
    """Backbone, neck and head. Calling it gives the head's logits for each stride."""

    def __init__(
        self,
        spec: ModelSpec,
        parts: Parts,
        classes: int,
        anchors: Sequence[tuple[float, float]],
        blocks: Mapping[str, Block],
    ) -> None:
        super().__init__()
        self.spec = spec
        self.loss_terms = ANCHOR_TERMS if spec.head == "anchors" else ALIGNED_TERMS
        self.sums_over_batch = spec.head == "anchors" and not spec.loss_per_match
        stages = {stride: spec.channels(stride) for stride in spec.strides}
        blocks = {**({"cam": Block(CAM, "deepest")} if spec.cam else {}), **blocks}

        self.backbone = parts.backbone
        self.on_stages = _Inserted(blocks, "stages", stages)
        self.pyramid = parts.pyramid
        self.on_deepest = _Inserted(blocks, "deepest", {32: stages[32]})
        self.neck = parts.neck
        self.mrefe = nn.ModuleDict(
            {str(s): MREFE(width, stages[s]) for s, width in parts.outputs.items() if spec.mrefe}
        )
        self.on_outputs = _Inserted(blocks, "outputs", parts.outputs)
        self.head = (
            AnchorHead(parts.outputs, classes, anchors, parts.codings)
            if spec.head == "anchors"
            else PointHead(parts.outputs, classes)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.on_stages(self.backbone(images))
        features = self.on_deepest(features | {32: self.pyramid(features[32])})
        outputs = self.neck(features)
        outputs |= {
            int(stride): block(outputs[int(stride)], features[int(stride)]) for stride, block in self.mrefe.items()
        }
        return self.head(self.on_outputs(outputs))

    def loss(self, images: Tensor, targets: Targets, config: LossConfig) -> Tensor:
        if isinstance(self.head, PointHead):
            return aligned_loss(self.head, self(images), targets, self.spec.box_loss, config)
        errors = level_errors(self.head, self(images), targets, self.spec.box_loss, config.anchor_ratio)
        return per_match_loss(errors, config) if self.spec.loss_per_match else yolov5_loss(errors, len(images), config)

    def detect(self, pixels: Tensor, min_score: float, dense: Dense) -> Candidates:
        return self.head.candidates(dense(pixels), min_score)

    def decode_all(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Every cell's corner boxes (batch, 4, n) and scores (batch, classes, n), with no threshold."""
        boxes, scores = [], []
        for level, logits in enumerate(self(images)):
            ys, xs = torch.meshgrid(*(torch.arange(side).float() for side in logits.shape[1:3]), indexing="ij")
            cells = torch.stack([xs, ys]).flatten(1)[:, None]
            level_boxes, level_scores = self.head.decode_level(level, logits.permute(0, 4, 3, 1, 2).flatten(3), cells)
            boxes.append(level_boxes.flatten(2))
            scores.append(level_scores.flatten(2))
        return torch.cat(boxes, dim=2), torch.cat(scores, dim=2)

    def output_layers(self) -> list[nn.Module]:
        return [self.head.outputs]

    def pretrained_parameters(self) -> list[nn.Parameter]:
        return list(self.backbone.features.parameters()) if isinstance(self.backbone, TimmBackbone) else []

    def load_pretrained(self) -> None:
        if isinstance(self.backbone, TimmBackbone):
            self.backbone.load_pretrained()

    def remap_classes(self, source: Mapping[str, Tensor], classes: ClassMap) -> dict[str, Tensor]:
        """The head keeps its boxes, its objectness and the classes that both models have."""
        remapped = dict(source)
        for name, own in self.head.outputs.state_dict(prefix="head.outputs.").items():
            if name in source and (rows := self.head.remap_classes(own, remapped.pop(name), classes)) is not None:
                remapped[name] = rows
        return remapped
