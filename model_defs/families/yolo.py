from collections.abc import Mapping, Sequence

from torch import Tensor, nn

from model_defs.blocks.context import CAM
from model_defs.blocks.mrefe import MREFE
from model_defs.detector import Candidates, Dense, Detector
from model_defs.errors import ModelError
from model_defs.families.yolo_parts import Parts
from model_defs.heads.anchor_head import AnchorHead
from model_defs.heads.point_head import PointHead
from model_defs.losses.aligned import aligned_loss
from model_defs.losses.targets import Targets
from model_defs.losses.yolo import level_errors, per_match_loss, yolov5_loss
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

    def output_layers(self) -> list[nn.Module]:
        return [self.head.outputs]
