"""H.264's 4x4 transform and quantiser (clause 8.5), at a quantisation parameter of 26.

At that parameter every scaled coefficient is a multiple of 4, so the decoder's halvings are exact and its integer
transform is a matrix product. We thus know its picture to the bit, and errors do not build up from frame to frame.
"""

import numpy as np
from numpy.typing import NDArray

Blocks = NDArray[np.float32]  # (..., 16): each 4x4 block's pixels, row by row
Levels = NDArray[np.int16]  # (..., 16): its quantised coefficients, in zigzag order

_ZIGZAG = [0, 1, 4, 8, 5, 2, 3, 6, 9, 12, 13, 10, 7, 11, 14, 15]
_BASIS = np.array([[1, 1, 1, 1], [1, 0.5, -0.5, -1], [1, -1, -1, 1], [0.5, -1, 1, -0.5]])
_STEPS = 16 * np.tile([[13, 16], [16, 20]], (2, 2)).reshape(16, 1)
_TO_PIXELS = (_STEPS * np.kron(_BASIS, _BASIS) / 64)[_ZIGZAG].astype(np.float32)
_TO_LEVELS = np.linalg.inv(_TO_PIXELS)
_HADAMARD = np.kron([[1, 1], [1, -1]], [[0.5, 0.5], [0.5, -0.5]]).astype(np.float32)  # its own inverse
_ROUNDING = 1 / 6  # well under a half, so that noise becomes zeros


def code_luma(picture: Blocks, shown: Blocks) -> Levels:
    """The levels that bring `shown`, the decoder's picture, close to `picture`. It is updated as they would."""
    levels = _quantised(_product(picture - shown, _TO_LEVELS))
    _update(shown, levels.astype(np.float32))
    return levels


def code_chroma(picture: Blocks, shown: Blocks) -> Levels:
    """As `code_luma` for (..., 4, 16), where the first coefficients of each four blocks are transformed again."""
    coefficients = _product(picture - shown, _TO_LEVELS)
    coefficients[..., 0] = _product(coefficients[..., 0], _HADAMARD)
    levels = _quantised(coefficients)
    coefficients = levels.astype(np.float32)
    coefficients[..., 0] = _product(coefficients[..., 0], _HADAMARD)
    _update(shown, coefficients)
    return levels


def _product(blocks: Blocks, matrix: Blocks) -> Blocks:
    """As one large product, which is far quicker than a stack of small ones."""
    return (blocks.reshape(-1, len(matrix)) @ matrix).reshape(blocks.shape)


def _quantised(coefficients: Blocks) -> Levels:
    coefficients += np.copysign(np.float32(_ROUNDING), coefficients)
    return coefficients.astype(np.int16)


def _update(shown: Blocks, coefficients: Blocks) -> None:
    shown += _product(coefficients, _TO_PIXELS)
    shown += 0.5
    np.floor(shown, out=shown).clip(0, 255, out=shown)
