"""Bring pixels of more than 8 bits, such as a thermal camera's counts or temperatures, to 8 bits."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_NO_DATA = (0, 65535, -9999, -32767, -32768)  # what cameras and map tools write where nothing was measured
MAX_MAGNITUDE = 1e30  # map tools also write the largest float there
MAX_SAMPLES = 20_000
_BULK_PERCENTILES = (2, 98)
MAX_REACH = 3  # beyond the bulk, in multiples of its spread
MAX_RAW_SPREAD = 1 << 14  # 16-bit values that spread further are a finished picture, and no sensor's counts


def to_8_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """RGB from (height, width) or (height, width, 3) values. One linear map serves all channels."""
    with np.errstate(over="ignore", invalid="ignore"):
        levels = values.astype(np.float32)
        darkest, brightest, spread = _range(levels)
        if values.dtype.kind == "u" and values.itemsize == 2 and spread > MAX_RAW_SPREAD:
            pixels = (values >> 8).astype(np.uint8)
        else:
            levels -= darkest
            levels *= 255 / (brightest - darkest or 1)
            levels[np.isnan(levels)] = 0
            pixels = levels.clip(0, 255, out=levels).round(out=levels).astype(np.uint8)
    return pixels if pixels.ndim == 3 else np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB))


def _range(levels: NDArray[np.float32]) -> tuple[float, float, float]:
    """The values that become black and white, and the spread of the bulk of the values.

    Cutting at percentiles would cut off the vehicles, which are few pixels and often the warmest. So the extremes
    count, once dead pixels are filtered out, and only one as far out as the sun is cut.
    """
    is_number = np.abs(levels) < MAX_MAGNITUDE
    if not is_number.any():
        return 0, 0, 0
    counted = is_number & ~np.isin(levels, _NO_DATA)
    values = levels[counted]
    if not values.size or values.min() == values.max():  # then the supposed gaps are the picture
        counted, values = is_number, levels[is_number]
    sample = values[:: math.ceil(values.size / MAX_SAMPLES)]
    low, middle, high = np.percentile(sample, (_BULK_PERCENTILES[0], 50, _BULK_PERCENTILES[1])).tolist()
    if low == high:
        return float(values.min()), float(values.max()), 0
    filtered = cv2.medianBlur(np.where(counted, levels, np.float32(middle)), 3)
    reach = MAX_REACH * (high - low)
    darkest = np.clip(filtered.min(), low - reach, low)
    brightest = np.clip(filtered.max(), high, high + reach)
    return float(darkest), float(brightest), high - low
