"""Frames of one size to a network's input: scaled, and padded to its grid."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_connectors.images import BACKGROUND, Pixels, resize, scaled_size
from model_defs.spec import LARGEST_STRIDE


class Input(NamedTuple):
    pixels: Tensor  # (batch, height, width, 3) bytes
    filled: tuple[int, int]  # the width and height that the frames take up in them


def round_up(length: float) -> int:
    """Round a length up to a multiple of the largest stride."""
    return math.ceil(length / LARGEST_STRIDE) * LARGEST_STRIDE


def pyramid(frames: Sequence[Pixels], scales: Sequence[float], device: torch.device) -> Iterator[Input]:
    """The frames at each of some falling scales. Each is made from the one before, which is quicker to shrink."""
    factors = [scale / before for before, scale in itertools.pairwise([1, *scales])]
    return _on_host(frames, factors) if device.type == "cpu" else _on_device(frames, factors, device)


def _on_host(frames: Sequence[Pixels], factors: Sequence[float]) -> Iterator[Input]:
    """In NumPy: torch would wake its threads, which then spin on the cores that OpenVINO needs."""
    for factor in factors:
        frames = [resize(frame, factor) for frame in frames]
        height, width, _ = frames[0].shape
        pixels = np.empty((len(frames), round_up(height), round_up(width), 3), np.uint8)
        pixels[:, height:] = pixels[:, :, width:] = BACKGROUND
        np.stack(frames, out=pixels[:, :height, :width])
        yield Input(torch.from_numpy(pixels), (width, height))


def _on_device(frames: Sequence[Pixels], factors: Sequence[float], device: torch.device) -> Iterator[Input]:
    staged = torch.empty(len(frames), *frames[0].shape, dtype=torch.uint8, pin_memory=True)
    np.stack(frames, out=staged.numpy())
    pixels = staged.to(device, non_blocking=True)
    for factor in factors:
        pixels = resize_batch(pixels, factor)
        _, height, width, _ = pixels.shape
        padding = (0, 0, 0, round_up(width) - width, 0, round_up(height) - height)
        padded = torch.nn.functional.pad(pixels, padding, value=BACKGROUND) if any(padding) else pixels
        yield Input(padded, (width, height))


def resize_batch(pixels: Tensor, scale: float) -> Tensor:
    """What `resize` does to each of (batch, height, width, 3) bytes, on their device."""
    size = scaled_size(pixels.shape[2], pixels.shape[1], scale)[::-1]
    if size == pixels.shape[1:3]:
        return pixels
    if scale > 1:
        resized = torch.nn.functional.interpolate(pixels.movedim(3, 1).float(), size, mode="bilinear").movedim(1, 3)
    else:
        resized = _area_means(_area_means(pixels, size[0]).transpose(1, 2), size[1]).transpose(1, 2)
    return resized.round().to(torch.uint8).contiguous()


def _area_means(pixels: Tensor, rows: int) -> Tensor:
    """Shrink to `rows` as OpenCV's INTER_AREA does. torch's `area` mode counts a partly covered row in full."""
    span = pixels.shape[1] / rows
    tops = torch.arange(rows, device=pixels.device, dtype=torch.float64)[:, None] * span
    covered = tops.floor() + torch.arange(math.ceil(span) + 1, device=pixels.device)
    weights = (((covered + 1).minimum(tops + span) - covered.maximum(tops)).clamp(min=0) / span).float()
    means = weights.new_zeros(len(pixels), rows, *pixels.shape[2:])
    for taps, weight in zip(covered.long().clamp(max=pixels.shape[1] - 1).T, weights.T, strict=True):
        means.addcmul_(pixels.index_select(1, taps), weight[:, None, None])
    return means
