"""Render batches on a GPU, from frames that stay there. One kernel warps, blends, colours and adds noise."""

from collections.abc import Sequence

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from data_connectors.augment.geometry import LAYERS, TILES
from data_connectors.augment.params import AugmentParams
from data_connectors.images import BACKGROUND
from roadsight.inference.hardware import to_device

_BLOCK = tl.constexpr(256)
_GREY = tl.constexpr(float(BACKGROUND))
_TILES, _LAYERS = tl.constexpr(TILES), tl.constexpr(LAYERS)
_WHOLES = tl.constexpr(6)  # of a tile: its frame's address, width and height; its right and bottom; its sample's seed
_FINISH = tl.constexpr(14)  # of a sample: its colour matrix, mix and noise


def render(params: AugmentParams, frames: Sequence[Tensor | None], device: torch.device) -> Tensor:
    """(samples, height, width, 3) bytes, given each tile's contiguous frame. A tile that has none is left grey."""
    samples, at = len(params.seeds), tuple(params.places.T)
    wholes = np.zeros((samples, LAYERS, TILES, _WHOLES.value), np.int64)
    wholes[..., :3][at] = [
        (0, 0, 0) if frame is None else (frame.data_ptr(), source.width, source.height)
        for frame, source in zip(frames, params.sources, strict=True)
    ]
    wholes[..., 3:5][at] = params.tiles[:, 2:]
    wholes[:, 0, 0, 5] = params.seeds
    inverses = np.zeros((samples, LAYERS, TILES, 2, 3), np.float32)
    inverses[at] = params.inverses
    finishes = np.column_stack([params.colours.reshape(samples, -1), params.mixes, params.noises]).astype(np.float32)

    out = torch.empty(samples, params.height, params.width, 3, dtype=torch.uint8, device=device)
    tables = (to_device(table, device) for table in (wholes, inverses, finishes))
    _render[triton.cdiv(params.width * params.height, _BLOCK.value), samples](out, *tables, params.width, params.height)
    return out


@triton.jit
def _tap(frame, x, y, width, height, weight):
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    at = frame + (y * width + x) * 3
    red = tl.where(inside, tl.load(at, inside, 0).to(tl.float32), _GREY)
    green = tl.where(inside, tl.load(at + 1, inside, 0).to(tl.float32), _GREY)
    blue = tl.where(inside, tl.load(at + 2, inside, 0).to(tl.float32), _GREY)
    return red * weight, green * weight, blue * weight


@triton.jit
def _layer(wholes, inverses, first_tile, x, y):
    """The bilinear colours of one layer at pixels of the sample."""
    joint = wholes + first_tile * _WHOLES + 3
    tile = first_tile + (x >= tl.load(joint)).to(tl.int32) + 2 * (y >= tl.load(joint + 1)).to(tl.int32)
    about, inverse = wholes + tile * _WHOLES, inverses + tile * 6
    frame, width, height = tl.load(about).to(tl.pointer_type(tl.uint8)), tl.load(about + 1), tl.load(about + 2)
    u = tl.load(inverse) * x + tl.load(inverse + 1) * y + tl.load(inverse + 2)
    v = tl.load(inverse + 3) * x + tl.load(inverse + 4) * y + tl.load(inverse + 5)
    left, top = tl.floor(u), tl.floor(v)
    red, green, blue = tl.zeros_like(u), tl.zeros_like(u), tl.zeros_like(u)
    for corner in tl.static_range(4):
        column, row = left + corner % 2, top + corner // 2
        weight = (1 - tl.abs(u - column)) * (1 - tl.abs(v - row))
        r, g, b = _tap(frame, column.to(tl.int64), row.to(tl.int64), width, height, weight)
        red, green, blue = red + r, green + g, blue + b
    return red, green, blue


@triton.jit(do_not_specialize=["width", "height"])
def _render(out, wholes, inverses, finishes, width, height):
    sample, pixel = tl.program_id(1), tl.program_id(0) * _BLOCK + tl.arange(0, _BLOCK)
    x, y = pixel % width, pixel // width
    first_tile, finish = sample * _LAYERS * _TILES, finishes + sample * _FINISH
    mix, noise = tl.load(finish + 12), tl.load(finish + 13)
    red, green, blue = _layer(wholes, inverses, first_tile, x, y)
    if mix > 0:
        r, g, b = _layer(wholes, inverses, first_tile + _TILES, x, y)
        red, green, blue = red + mix * (r - red), green + mix * (g - green), blue + mix * (b - blue)
    for channel in tl.static_range(3):
        row = finish + 4 * channel
        value = tl.load(row) * red + tl.load(row + 1) * green + tl.load(row + 2) * blue + tl.load(row + 3)
        if noise > 0:
            seed = tl.load(wholes + first_tile * _WHOLES + 5)
            value = tl.clamp(value, 0.0, 255.0) + noise * tl.randn(seed, pixel * 3 + channel)
        at = out + (sample.to(tl.int64) * width * height + pixel) * 3 + channel
        tl.store(at, (tl.clamp(value, 0.0, 255.0) + 0.5).to(tl.uint8), pixel < width * height)
