"""Each block against its formula, or against an independent implementation."""

import pytest
import torch
from timm.layers import EcaModule
from timm.models.convnext import ConvNeXtBlock
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torchvision import ops

from model_defs.blocks.attention import ECA, SqueezeExcite
from model_defs.blocks.context import CAM
from model_defs.blocks.conv import SiLU, separable_conv
from model_defs.blocks.deformable import DeformableConv, deformable_conv
from model_defs.blocks.large_kernel import ConvNeXtBranch, HorNetBranch
from model_defs.blocks.mrefe import MREFE
from model_defs.blocks.pooling import SPPF, SPPCSPCGroup
from model_defs.build import build_detector
from model_defs.catalog import resolve


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(2, 32, 15, 18)


def copy_parameters(source, target):
    for given, taken in zip(source, target, strict=True):
        taken.data = given.data.reshape(taken.shape)


def convs(module):
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]


def first_residual(name):
    return build_detector(resolve(name), 1).backbone.stages["8"][1].blocks[0].eval()


@pytest.mark.parametrize("spread", [0.5, 6.0], ids=["near", "past the edges"])
def test_deformable_convolution_equals_torchvisions_in_values_and_gradients(spread):
    torch.manual_seed(0)
    shapes = [(2, 5, 7, 9), (2, 18, 7, 9), (2, 9, 7, 9), (4, 5, 3, 3), (4,)]
    inputs = x, offsets, mask, weight, bias = [torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes]
    ours = deformable_conv(x, offsets * spread, mask, weight, bias)
    theirs = ops.deform_conv2d(x, offsets * spread, weight, bias, padding=1, mask=mask)
    assert_close(ours, theirs)
    direction = torch.randn_like(theirs)
    assert_close(torch.autograd.grad(ours, inputs, direction), torch.autograd.grad(theirs, inputs, direction))


def test_a_new_deformable_convolution_is_half_of_a_plain_one(x):
    conv = DeformableConv(32, 8, 3, padding=1, bias=False)
    assert_close(conv(x), functional.conv2d(x, conv.weight, padding=1) / 2)


def test_only_the_last_stage_is_deformable():
    layers = build_detector(resolve("yolov5l+c3-dcn"), 1).named_modules()
    expected = [f"backbone.stages.32.1.blocks.{place}.branch.1.conv" for place in range(3)]
    assert [name for name, layer in layers if isinstance(layer, DeformableConv)] == expected


def test_mrefe_is_a_convolution_of_silu_of_2f_minus_x(x):
    block, from_neck = MREFE(16, 32).eval(), torch.randn(2, 16, 15, 18)
    assert_close(block(from_neck, x), block.output(functional.silu(2 * block.align(from_neck) - x)))


def test_cam_mixes_three_dilations_by_softmax(x):
    block = CAM(32).eval()
    branches = torch.stack([branch(x) for branch in block.branches], dim=1)
    odds = block.weigh(branches.flatten(1, 2)).exp()
    assert_close(block(x), torch.einsum("bkchw,bkhw->bchw", branches, odds / odds.sum(dim=1, keepdim=True)))
    assert [(b[0].conv.dilation[0], b[0].conv.out_channels) for b in block.branches] == [(1, 8), (3, 8), (5, 8)]


def test_pyramids_pool_over_5_9_and_13(x):
    def pyramid(y):
        return torch.cat([functional.max_pool2d(y, side, 1, side // 2) for side in (1, 5, 9, 13)], dim=1)

    fast, grouped = SPPF(32).eval(), SPPCSPCGroup(32).eval()
    assert_close(fast(x), fast.join(pyramid(fast.enter(x))))
    assert_close(grouped(x), grouped.join(torch.cat([grouped.after(pyramid(grouped.before(x))), grouped.bypass(x)], 1)))
    assert [(conv.kernel_size[0], conv.groups) for conv in convs(grouped)] == [(k, 4) for k in (1, 3, 1, 1, 3, 1, 1)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(lambda: SqueezeExcite(256), lambda: ops.SqueezeExcitation(256, 16)), (lambda: ECA(256), lambda: EcaModule(256))],
    ids=["SE", "ECA"],
)
def test_channel_attention_equals_the_libraries(ours, theirs):
    ours, theirs, x = ours(), theirs(), torch.randn(2, 256, 3, 4)
    copy_parameters(ours.parameters(), theirs.parameters())
    assert_close(ours(x), theirs(x))


def test_se_goes_before_or_after_the_addition(x):
    inside, outside = first_residual("yolov5n+se-inside"), first_residual("yolov5n+se-outside")
    (before,), (after,) = ([m for m in block.modules() if isinstance(m, SqueezeExcite)] for block in (inside, outside))
    assert_close(inside(x), x + before(inside.branch(x)))
    assert_close(outside(x), after(x + outside.branch(x)))


def test_separable_convolutions_replace_every_3x3_of_the_backbone():
    assert [tuple(conv.weight.shape) for conv in convs(separable_conv(8, 16, 3))] == [(8, 1, 3, 3), (16, 8, 1, 1)]
    backbone = build_detector(resolve("yolov5n+sc-yolo"), 1).backbone
    assert {conv.groups == conv.in_channels for conv in convs(backbone) if conv.kernel_size == (3, 3)} == {True}


def test_convnext_equals_timms(x):
    ours, theirs = ConvNeXtBranch(32), ConvNeXtBlock(32)
    ordered = [ours.mlp.scale, *ours.depthwise.parameters(), *ours.mlp.norm.parameters(), *ours.mlp.layers.parameters()]
    copy_parameters(ordered, theirs.parameters())
    assert_close(x + ours(x), theirs(x))


def test_hornet_gates_three_times_and_then_adds_an_mlp(x):
    block, y = HorNetBranch(32), x.movedim(1, 3)
    gated = block.gated
    entered = gated.enter(block.norm(y))
    q = gated.depthwise(entered[..., 8:])
    mixed = gated.widen[2](gated.widen[1](gated.widen[0](entered[..., :8] * q[..., :8]) * q[..., 8:24]) * q[..., 24:])
    y = y + block.scale * mixed
    assert_close(x + block(x), (y + block.mlp(y)).movedim(3, 1))


def test_c2f_joins_both_halves_and_every_block(x):
    block = build_detector(resolve("yolov5n-c2f"), 1).backbone.stages["8"][1].eval()
    x = torch.cat([x, -x], dim=1)
    kept, passed = block.enter(x).chunk(2, dim=1)
    once = passed + block.blocks[0].branch(passed)
    assert_close(block(x), block.join(torch.cat([kept, passed, once, once + block.blocks[1].branch(once)], dim=1)))


@pytest.mark.parametrize("changes", ["", "+deconv+parallel"])
def test_nhn_goes_down_then_up_and_adds_the_backbone_again(changes):
    neck = build_detector(resolve(f"yolov5n+nhn{changes}"), 1).neck.eval()
    x = {stride: torch.randn(1, 8 * stride, 64 // stride, 96 // stride) for stride in (4, 8, 16, 32)}

    def fuse(a, b):
        return a + b if changes else torch.cat([a, b], dim=1)

    down = {32: neck.deepest(x[32])}
    for stride in (16, 8, 4):
        down[stride] = neck.descend[str(stride)].block(fuse(neck.enlarge[str(2 * stride)](down[2 * stride]), x[stride]))
    up = neck.finest(down[4])
    expected = {4: up + x[4]}
    for stride in (8, 16, 32):
        up = neck.ascend[str(stride)].block(fuse(neck.reduce[str(stride // 2)](up), down[stride]))
        expected[stride] = up + x[stride]
    assert_close(neck(x), expected)
    kernels = [(layer.kernel_size, layer.stride) for layer in neck.modules() if isinstance(layer, nn.ConvTranspose2d)]
    assert kernels == [((2, 2), (2, 2))] * (3 if changes else 0)


def test_zhaos_third_scale_has_the_papers_shapes():
    model = build_detector(resolve("zhao-yolov4-tiny"), 1).eval()
    assert [tuple(conv.weight.shape) for conv in convs(model.neck.levels["8"])] == [(128, 256, 1, 1), (256, 256, 3, 3)]
    assert [level.shape[1] for level in model(torch.zeros(1, 3, 416, 416))] == [52, 26, 13]


def test_silu_has_torchs_gradient_behind_a_concatenation():
    x = torch.randn(2, 16, 5, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    weights = torch.randn(2, 32, 5, 5).contiguous(memory_format=torch.channels_last)
    ours, plain = (
        torch.autograd.grad((torch.cat([silu(x), x], dim=1) * weights).sum(), x) for silu in (SiLU(), torch.nn.SiLU())
    )
    torch.testing.assert_close(ours, plain)
