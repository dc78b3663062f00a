"""Batch norm and SiLU as one layer, for training on a GPU.

A small detector's step is bound by memory, and mostly by these two. Fused, they pass over a feature 8 times in place
of 13, and keep one copy of it in place of two. The same six kernels serve every layer of every model.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn
from torch.nn.functional import silu

from model_defs.blocks.conv import ConvNormAct

_GROUP = tl.constexpr(8)  # channels come in such groups, which lets the compiler use 16-byte loads
_ROWS, _CHANNELS = tl.constexpr(64), tl.constexpr(32)  # of one block
_PARTS = tl.constexpr(1024)  # the most partial sums that a channel has
_SIZES = ["rows", "groups", "row_groups", "parts"]


def fuse_norms(model: nn.Module) -> None:
    """Fuse wherever it applies, in place. Parameters and their names stay as they are."""
    for layer in model.modules():
        if isinstance(layer, ConvNormAct) and type(layer.norm) is nn.BatchNorm2d and isinstance(layer.act, nn.SiLU):
            layer.norm.__class__, layer.act = NormSiLU, nn.Identity()


class NormSiLU(nn.BatchNorm2d):
    def forward(self, input: Tensor) -> Tensor:
        if not self.training or self.num_features % _GROUP.value:
            return silu(super().forward(input))
        x = input.contiguous(memory_format=torch.channels_last)
        return _Fused.apply(x, self.weight, self.bias, self.running_mean, self.running_var, self.momentum, self.eps)


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, momentum: float, eps: float
    ) -> Tensor:
        forward = _forward_operator if torch.compiler.is_compiling() else _forward
        y, moments = forward(x, weight, bias, mean, variance, momentum, eps)
        ctx.save_for_backward(x, moments, weight, bias)
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        backward = _backward_operator if torch.compiler.is_compiling() else _backward
        dx, dweight, dbias = backward(dy, *ctx.saved_tensors)
        return dx, dweight, dbias, None, None, None, None


def _forward(
    x: Tensor, weight: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> tuple[Tensor, Tensor]:
    rows, groups, blocks, parts = _sizes(x)
    partial = weight.new_empty(2, parts, len(weight))
    y, moments = _forward_outputs(x, weight)
    _sum_moments[blocks, parts](x, partial, rows, groups)
    _finish_moments[groups,](partial, moments, mean, variance, float(momentum), eps, rows, groups, parts)
    _normalise[blocks * triton.cdiv(rows, _ROWS.value),](x, y, moments, weight, bias, rows, groups)
    return y, moments


def _backward(dy: Tensor, x: Tensor, moments: Tensor, weight: Tensor, bias: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    rows, groups, blocks, parts = _sizes(x)
    _, channels, height, width = x.shape
    # The gradient of a concatenation is a slice of its channels, which is read where it lies.
    pitch = dy.stride(3)
    if dy.stride() != (height * width * pitch, 1, width * pitch, pitch) or pitch % _GROUP.value:
        dy, pitch = torch.empty_like(x).copy_(dy), channels
    partial = weight.new_empty(2, parts, channels)
    dx, dweight, dbias = _backward_outputs(dy, x, moments, weight, bias)
    inputs, sizes = (x, dy, moments, weight, bias), (rows, groups, pitch // _GROUP.value)
    _sum_gradients[blocks, parts](*inputs, partial, *sizes)
    _finish_gradients[groups,](partial, dbias, dweight, groups, parts)
    _input_gradient[blocks * triton.cdiv(rows, _ROWS.value),](*inputs, dbias, dweight, dx, *sizes)
    return dx, dweight, dbias


def _forward_outputs(x: Tensor, weight: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return torch.empty_like(x), weight.new_empty(2, len(weight))


def _backward_outputs(
    dy: Tensor, x: Tensor, moments: Tensor, weight: Tensor, bias: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    return torch.empty_like(x), torch.empty_like(weight), torch.empty_like(bias)


# torch.compile leaves a custom operator whole, and fuses the layers in between.
_forward_operator = torch.library.custom_op("roadsight::norm_silu", _forward, mutates_args=("mean", "variance"))
_backward_operator = torch.library.custom_op("roadsight::norm_silu_backward", _backward, mutates_args=())
_forward_operator.register_fake(_forward_outputs)
_backward_operator.register_fake(_backward_outputs)


def _sizes(x: Tensor) -> tuple[int, int, int, int]:
    channels = x.shape[1]
    rows, blocks = x.numel() // channels, triton.cdiv(channels, _CHANNELS.value)
    parts = min(triton.cdiv(rows, 2 * _ROWS.value), max(_PARTS.value // blocks, 1))
    return rows, channels // _GROUP.value, blocks, parts


@triton.jit
def _pair(pointer, channel, channels):
    """Both rows of a (2, channels) tensor."""
    return _row(pointer, channel, channels), _row(pointer + channels, channel, channels)


@triton.jit
def _row(pointer, channel, channels):
    return tl.load(pointer + channel, channel < channels, 0.0)[None, :]


@triton.jit
def _block(first_row, channel, rows, channels, pitch):
    """The offsets of a block of a feature, and which of them exist."""
    row = (first_row + tl.arange(0, _ROWS)).to(tl.int64)[:, None]
    return row * pitch + channel[None, :], (row < rows) & (channel < channels)[None, :]


@triton.jit
def _own_block(channels):
    """Neighbouring programs take neighbouring memory."""
    blocks = tl.cdiv(channels, _CHANNELS)
    return tl.program_id(0) // blocks * _ROWS, tl.program_id(0) % blocks * _CHANNELS + tl.arange(0, _CHANNELS)


@triton.jit
def _store_partial(partial, first, second, channel, channels):
    at = partial + tl.program_id(1) * channels + channel
    tl.store(at, tl.sum(first, 0), channel < channels)
    tl.store(at + tl.num_programs(1) * channels, tl.sum(second, 0), channel < channels)


@triton.jit
def _totals(partial, channels, parts):
    channel, part = tl.program_id(0) * _GROUP + tl.arange(0, _GROUP), tl.arange(0, _PARTS)[:, None]
    at = partial + part * channels + channel[None, :]
    return (
        channel,
        tl.sum(tl.load(at, part < parts, 0.0), 0),
        tl.sum(tl.load(at + parts * channels, part < parts, 0.0), 0),
    )


@triton.jit
def _before_activation(x, dy, mean, scale, weight, bias):
    """The normalised input, and the gradient on the input side of SiLU."""
    normal = (x.to(tl.float32) - mean) * scale
    z = normal * weight + bias
    gate = tl.sigmoid(z)
    return normal, dy.to(tl.float32) * gate * (1 + z * (1 - gate))


@triton.jit(do_not_specialize=_SIZES)
def _sum_moments(x, partial, rows, groups):
    channels, channel = groups * _GROUP, tl.program_id(0) * _CHANNELS + tl.arange(0, _CHANNELS)
    total, squares = tl.zeros((_ROWS, _CHANNELS), tl.float32), tl.zeros((_ROWS, _CHANNELS), tl.float32)
    for first_row in tl.range(tl.program_id(1) * _ROWS, rows, tl.num_programs(1) * _ROWS, loop_unroll_factor=2):
        at, exists = _block(first_row, channel, rows, channels, channels)
        values = tl.load(x + at, exists, 0.0).to(tl.float32)
        total += values
        squares += values * values
    _store_partial(partial, total, squares, channel, channels)


@triton.jit(do_not_specialize=_SIZES)
def _finish_moments(partial, moments, running_mean, running_variance, momentum, eps, rows, groups, parts):
    channel, total, squares = _totals(partial, groups * _GROUP, parts)
    mean = total / rows
    variance = tl.maximum(squares / rows - mean * mean, 0.0)
    tl.store(moments + channel, mean)
    tl.store(moments + groups * _GROUP + channel, tl.rsqrt(variance + eps))
    unbiased = variance * rows / tl.maximum(rows - 1, 1)
    tl.store(running_mean + channel, (1 - momentum) * tl.load(running_mean + channel) + momentum * mean)
    tl.store(running_variance + channel, (1 - momentum) * tl.load(running_variance + channel) + momentum * unbiased)


@triton.jit(do_not_specialize=_SIZES)
def _normalise(x, y, moments, weight, bias, rows, groups):
    channels = groups * _GROUP
    first_row, channel = _own_block(channels)
    at, exists = _block(first_row, channel, rows, channels, channels)
    mean, scale = _pair(moments, channel, channels)
    z = (tl.load(x + at, exists).to(tl.float32) - mean) * scale * _row(weight, channel, channels)
    z += _row(bias, channel, channels)
    tl.store(y + at, z * tl.sigmoid(z), exists)


@triton.jit(do_not_specialize=_SIZES)
def _sum_gradients(x, dy, moments, weight, bias, partial, rows, groups, row_groups):
    channels, channel = groups * _GROUP, tl.program_id(0) * _CHANNELS + tl.arange(0, _CHANNELS)
    mean, scale = _pair(moments, channel, channels)
    gain, shift = _row(weight, channel, channels), _row(bias, channel, channels)
    dbias, dweight = tl.zeros((_ROWS, _CHANNELS), tl.float32), tl.zeros((_ROWS, _CHANNELS), tl.float32)
    for first_row in tl.range(tl.program_id(1) * _ROWS, rows, tl.num_programs(1) * _ROWS):
        at, exists = _block(first_row, channel, rows, channels, channels)
        dy_at, _ = _block(first_row, channel, rows, channels, row_groups * _GROUP)
        values, gradients = tl.load(x + at, exists, 0.0), tl.load(dy + dy_at, exists, 0.0)
        normal, dz = _before_activation(values, gradients, mean, scale, gain, shift)
        dbias += dz
        dweight += dz * normal
    _store_partial(partial, dbias, dweight, channel, channels)


@triton.jit(do_not_specialize=_SIZES)
def _finish_gradients(partial, dbias, dweight, groups, parts):
    channel, first, second = _totals(partial, groups * _GROUP, parts)
    tl.store(dbias + channel, first)
    tl.store(dweight + channel, second)


@triton.jit(do_not_specialize=_SIZES)
def _input_gradient(x, dy, moments, weight, bias, dbias, dweight, dx, rows, groups, row_groups):
    channels = groups * _GROUP
    first_row, channel = _own_block(channels)
    at, exists = _block(first_row, channel, rows, channels, channels)
    dy_at, _ = _block(first_row, channel, rows, channels, row_groups * _GROUP)
    mean, scale = _pair(moments, channel, channels)
    gain, shift = _row(weight, channel, channels), _row(bias, channel, channels)
    normal, dz = _before_activation(tl.load(x + at, exists), tl.load(dy + dy_at, exists), mean, scale, gain, shift)
    through_moments = (_row(dbias, channel, channels) + normal * _row(dweight, channel, channels)) * (1.0 / rows)
    tl.store(dx + at, gain * scale * (dz - through_moments), exists)
