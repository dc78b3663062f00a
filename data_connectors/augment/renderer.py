"""Render a batch from its augmentation parameters, on the CPU."""

from collections.abc import Sequence

import cv2
import numpy as np

from data_connectors.augment.params import AugmentParams
from data_connectors.augment.transforms import Transform, Transforms
from data_connectors.images import BACKGROUND, Pixels

_UNCHANGED = np.eye(3, 4)
_PIXELS_PER_CACHE_LINE = 21


class BatchRenderer:
    def __init__(self, transforms: Sequence[Transform]) -> None:
        self._transforms = Transforms(transforms) if transforms else None

    def render(self, params: AugmentParams, frames: Sequence[Pixels | None], out: Pixels) -> None:
        """Fill (samples, height, width, 3) `out`, given each tile's frame. A tile that has none is left grey."""
        ends = np.searchsorted(params.places[:, 0], np.arange(len(out) + 1))
        for sample, canvas in enumerate(out):
            mix, seed = params.mixes[sample], int(params.seeds[sample])
            layers = [canvas, np.empty_like(canvas)] if mix else [canvas]
            for tile in range(ends[sample], ends[sample + 1]):
                _warp(frames[tile], params, tile, layers[params.places[tile, 1]])
            if mix:
                cv2.addWeighted(canvas, 1 - mix, layers[1], mix, 0, dst=canvas)
            if self._transforms:
                canvas[:] = self._transforms(canvas, seed)
            if np.abs(params.colours[sample] - _UNCHANGED).max() > 1e-6:
                cv2.transform(canvas, params.colours[sample], dst=canvas)
            if params.noises[sample]:
                noise = np.empty((params.height, params.width * 3), np.int16)
                cv2.setRNGSeed(seed)  # of this thread alone
                cv2.randn(noise, (0,), (params.noises[sample],))  # type: ignore[call-overload]
                cv2.add(canvas, noise.reshape(canvas.shape), dst=canvas, dtype=cv2.CV_8U)


def _warp(frame: Pixels | None, params: AugmentParams, tile: int, layer: Pixels) -> None:
    """Warp the frame straight into its tile."""
    left, top, right, bottom = params.tiles[tile].tolist()
    view = layer[top:bottom, left:right]
    if frame is None:
        view[:] = BACKGROUND
        return
    inverse = params.inverses[tile].copy()
    corners = inverse @ [(left, right, left, right), (top, top, bottom, bottom), (1, 1, 1, 1)]
    inverse[:, 2] = corners[:, 0]
    # The warp's gathers stall on memory. Reading one byte of each cache line first, in order, halves its time.
    (x1, x2), (y1, y2) = ((max(int(min(axis)), 0), max(int(max(axis)), 0)) for axis in corners.tolist())
    frame[y1:y2, x1:x2:_PIXELS_PER_CACHE_LINE, 0].max(initial=0)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    cv2.warpAffine(frame, inverse, view.shape[1::-1], dst=view, flags=flags, borderValue=(BACKGROUND,) * 3)
