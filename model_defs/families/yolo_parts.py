"""Each YOLO family's backbone, neck and box coding, as its spec asks for them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

from torch import nn

from model_defs.backbones.darknet53 import csp_darknet53, darknet53
from model_defs.backbones.darknet_tiny import CSPDarknetTiny
from model_defs.backbones.staged import StagedBackbone
from model_defs.backbones.timm_features import TimmBackbone
from model_defs.blocks.attention import ECA, SqueezeExcite
from model_defs.blocks.conv import ConvNormAct, separable_conv
from model_defs.blocks.csp import C3, Bottleneck, C2f
from model_defs.blocks.deformable import DeformableConv
from model_defs.blocks.large_kernel import ConvNeXtBranch, HorNetBranch
from model_defs.blocks.pooling import SPPF, SPPCSPCGroup
from model_defs.blocks.stem import StemConv
from model_defs.heads.box_coding import BoxCoding
from model_defs.necks.darknet import YoloV4Neck, tiny_neck, yolov3_neck
from model_defs.necks.nhn import NHN
from model_defs.necks.pan import PAN
from model_defs.necks.parts import NeckParts
from model_defs.spec import ModelSpec

_YOLOV5_REPEATS = {4: 3, 8: 6, 16: 9, 32: 3}
_YOLOV4_REACH = {4: 1.2, 8: 1.2, 16: 1.1, 32: 1.05}

_Conv = Callable[..., nn.Module]


class Parts(NamedTuple):
    backbone: nn.Module
    pyramid: nn.Module  # on the backbone's deepest feature
    neck: nn.Module
    outputs: Mapping[int, int]  # the neck's width at each stride
    codings: Mapping[int, BoxCoding]


def yolov5(spec: ModelSpec) -> Parts:
    def plain_block(width: int) -> nn.Module:
        return Bottleneck(_two_convs(spec, width, ConvNormAct), shortcut=False)

    def neck_block(inputs: int, outputs: int) -> nn.Module:
        return _csp(spec)(inputs, outputs, spec.repeats(3), plain_block)

    backbone = _backbone(spec, lambda: _yolov5_backbone(spec))
    pyramid = {"sppf": SPPF, "sppcspc-group": SPPCSPCGroup}[spec.pyramid](spec.channels(32))
    parts = NeckParts(neck_block, deconvolution=spec.upsampling == "deconvolution", add=spec.fusion == "add")
    neck = {"pan": PAN, "nhn": NHN}[spec.neck](_stages(spec), parts)
    return Parts(backbone, pyramid, neck, _stages(spec), dict.fromkeys(spec.strides, BoxCoding(2, exponential=False)))


def yolov3(spec: ModelSpec) -> Parts:
    backbone = _backbone(spec, lambda: darknet53(spec.channels, spec.repeats))
    codings = dict.fromkeys(spec.strides, BoxCoding(1, exponential=True))
    return Parts(backbone, nn.Identity(), yolov3_neck(_stages(spec)), _stages(spec), codings)


def yolov4(spec: ModelSpec) -> Parts:
    backbone = _backbone(spec, lambda: csp_darknet53(spec.channels, spec.repeats))
    codings = {stride: BoxCoding(reach, exponential=True) for stride, reach in _YOLOV4_REACH.items()}
    return Parts(backbone, nn.Identity(), YoloV4Neck(_stages(spec)), _stages(spec), codings)


def yolov4_tiny(spec: ModelSpec) -> Parts:
    backbone, neck = _backbone(spec, lambda: CSPDarknetTiny(spec.channels)), tiny_neck(_stages(spec))
    codings = dict.fromkeys(spec.strides, BoxCoding(1.05, exponential=True))
    return Parts(backbone, nn.Identity(), neck, neck.channels, codings)


PARTS = {"yolov5": yolov5, "yolov4": yolov4, "yolov4-tiny": yolov4_tiny, "yolov3": yolov3}


def _stages(spec: ModelSpec) -> dict[int, int]:
    return {stride: spec.channels(stride) for stride in spec.strides}


def _backbone(spec: ModelSpec, own: Callable[[], nn.Module]) -> nn.Module:
    return TimmBackbone(spec.timm_backbone, _stages(spec)) if spec.timm_backbone else own()


def _csp(spec: ModelSpec) -> type[C3 | C2f]:
    return C2f if spec.csp == "c2f" else C3


def _two_convs(spec: ModelSpec, width: int, conv3x3: _Conv) -> nn.Module:
    first = conv3x3(width, width, 3) if spec.csp == "c2f" else ConvNormAct(width, width)
    return nn.Sequential(first, conv3x3(width, width, 3))


def _yolov5_backbone(spec: ModelSpec) -> nn.Module:
    conv3x3: _Conv = separable_conv if spec.separable else ConvNormAct
    first = 4 if spec.stem == "patches" else 2  # the stem's stride

    def residual(width: int, conv: _Conv) -> nn.Module:
        branches: dict[str, Callable[[int], nn.Module]] = {"hornet": HorNetBranch, "convnext": ConvNeXtBranch}
        branch = _two_convs(spec, width, conv) if spec.bottleneck == "plain" else branches[spec.bottleneck](width)
        inside = [kind(width) for kind, wanted in ((SqueezeExcite, spec.se_inside), (ECA, spec.eca)) if wanted]
        return Bottleneck(
            branch, inside=nn.Sequential(*inside), outside=SqueezeExcite(width) if spec.se_outside else None
        )

    def stage(stride: int, repeats: int) -> nn.Module:
        width = spec.channels(stride)
        inner: _Conv = partial(ConvNormAct, conv=DeformableConv) if spec.deformable and stride == 32 else conv3x3
        shrink = nn.Identity() if stride == first else conv3x3(spec.channels(stride // 2), width, 3, 2)
        return nn.Sequential(shrink, _csp(spec)(width, width, spec.repeats(repeats), partial(residual, conv=inner)))

    stem = ConvNormAct(3, spec.channels(first), kernel=6, stride=first, conv=StemConv)
    return StagedBackbone(stem, {stride: stage(stride, repeats) for stride, repeats in _YOLOV5_REPEATS.items()})
