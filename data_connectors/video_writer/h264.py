"""An H.264 encoder for the Constrained Baseline profile.

Keyframes are stored uncompressed. Any other frame is coded as its difference from the one before, without motion
vectors or deblocking. No macroblock then depends on another's pixels, so NumPy can code a whole frame at once.
"""

import re

import cv2
import numpy as np
from numpy.typing import NDArray

from data_connectors.images import Pixels
from data_connectors.video_writer.bits import BitString, Integers, exp_golomb, to_bytes, ue
from data_connectors.video_writer.cavlc import CHROMA_DC, add_blocks
from data_connectors.video_writer.residual import Levels, code_chroma, code_luma
from data_connectors.video_writer.tables import INTER_PATTERNS

_SLICE, _KEY_SLICE, _SEQUENCE, _PICTURE = 0x61, 0x65, 0x67, 0x68  # the first byte of each kind of unit
MAX_LEVEL_42_MACROBLOCKS = 8704
_UNCOMPRESSED = ue(25)  # the macroblock type I_PCM
_NO_DEBLOCKING = ue(1)
_PATTERN_CODES = np.argsort(INTER_PATTERNS)
_START_CODE = re.compile(b"\0\0(?=[\0-\3])")

# A macroblock's parts of the bit string: its header, 16 luma blocks, 2 of chroma DC and 8 of chroma AC.
_PARTS, _FIRST_LUMA, _FIRST_DC, _FIRST_AC = 27, 1, 17, 19
_LUMA_ORDER = np.array([[0, 1, 4, 5], [2, 3, 6, 7], [8, 9, 12, 13], [10, 11, 14, 15]])


class Encoder:
    def __init__(self, width: int, height: int) -> None:
        """Both are even."""
        self._rows, self._columns = -(-height // 16), -(-width // 16)
        self._padding = 16 * self._rows - height, 16 * self._columns - width
        self._keyframes = self._since_keyframe = 0

    def sequence_parameters(self) -> bytes:
        level = 42 if self._rows * self._columns <= MAX_LEVEL_42_MACROBLOCKS else 52
        fields = [
            f"{66:08b}11000000{level:08b}",  # Constrained Baseline
            ue(0) + ue(0) + ue(2),  # this set's id; frame numbers of 4 bits; frames are shown as they come
            ue(1) + "0",  # one reference frame, and no gaps in the numbers
            ue(self._columns - 1) + ue(self._rows - 1) + "11",  # not interlaced
            "1" + ue(0) + ue(self._padding[1] // 2) + ue(0) + ue(self._padding[0] // 2),  # cropping
            f"100110101{1:08b}{13:08b}{6:08b}",  # sRGB, in BT.601's limited-range YCbCr
            "000000",  # nothing on chroma siting, timing or buffers
        ]
        return _unit(_SEQUENCE, to_bytes("".join(fields) + "1"))

    def picture_parameters(self) -> bytes:
        fields = [
            ue(0) + ue(0) + "00",  # this set's id and the sequence's; CAVLC
            ue(0) + ue(0) + ue(0) + "000",  # one slice group, one reference frame, no weights
            ue(0) + ue(0) + ue(0),  # the quantisation parameters stay at 26
            "100",  # slices can turn deblocking off
        ]
        return _unit(_PICTURE, to_bytes("".join(fields) + "1"))

    def keyframe(self, pixels: Pixels) -> bytes:
        luma, chroma = self._planes(pixels)
        self._shown = self._blocks(luma, chroma)
        self._keyframes, self._since_keyframe = self._keyframes + 1, 0
        # From macroblock 0, an I slice, parameter set 0, frame 0, an id unlike the last keyframe's, and no changes.
        header = ue(0) + ue(7) + ue(0) + "0000" + ue(self._keyframes % 2) + "00" + ue(0) + _NO_DEBLOCKING
        count, kind = self._rows * self._columns, to_bytes(_UNCOMPRESSED)
        macroblocks = np.hstack(
            [
                np.tile(np.frombuffer(kind, np.uint8), (count, 1)),
                luma.reshape(self._rows, 16, self._columns, 16).swapaxes(1, 2).reshape(count, -1),
                chroma.reshape(2, self._rows, 8, self._columns, 8).transpose(1, 3, 0, 2, 4).reshape(count, -1),
            ]
        )
        return _unit(_KEY_SLICE, to_bytes(header + _UNCOMPRESSED) + macroblocks.tobytes()[len(kind) :] + to_bytes("1"))

    def next_frame(self, pixels: Pixels) -> bytes:
        luma, chroma = self._blocks(*self._planes(pixels))
        self._since_keyframe += 1
        bits = BitString(self._rows * self._columns * _PARTS + 1)
        # From macroblock 0, a P slice, parameter set 0, the frame's number, and no changes.
        bits.add_text(0, ue(0) + ue(5) + ue(0) + f"{self._since_keyframe % 16:04b}" + "000" + ue(0) + _NO_DEBLOCKING)
        _add_macroblocks(bits, code_luma(luma, self._shown[0]), code_chroma(chroma, self._shown[1]))
        return _unit(_SLICE, bits.to_bytes())

    def _planes(self, pixels: Pixels) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        padded = cv2.copyMakeBorder(pixels, 0, self._padding[0], 0, self._padding[1], cv2.BORDER_REPLICATE)
        planes = np.asarray(cv2.cvtColor(padded, cv2.COLOR_RGB2YUV_I420), np.uint8)
        return planes[: len(padded)], planes[len(padded) :]

    def _blocks(self, luma: NDArray[np.uint8], chroma: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Luma as (rows of blocks, blocks, 16), and chroma as (2, rows of macroblocks, macroblocks, 4, 16)."""
        rows, columns = self._rows, self._columns
        # Moving a block's row of four bytes as one number is several times quicker.
        luma_blocks = luma.view(np.uint32).reshape(4 * rows, 4, 4 * columns).swapaxes(1, 2)
        chroma_blocks = chroma.view(np.uint32).reshape(2, rows, 2, 4, columns, 2).transpose(0, 1, 4, 2, 5, 3)
        chroma_blocks = chroma_blocks.reshape(2, rows, columns, 4, 4)
        return [np.ascontiguousarray(one).view(np.uint8).astype(np.float32) for one in (luma_blocks, chroma_blocks)]


def _add_macroblocks(bits: BitString, luma: Levels, chroma: Levels) -> None:
    _, rows, columns = chroma.shape[:3]
    headers = _PARTS * np.arange(rows * columns).reshape(rows, columns)
    dc, ac = chroma[..., 0], chroma[..., 1:]
    luma_counts, ac_counts = _counts(luma), _counts(chroma) - (dc != 0)

    # A pattern has a bit for each quarter of luma that has levels, and above them 1 for chroma DC or 2 for AC too.
    quarters = (luma_counts[::2, ::2] | luma_counts[1::2, ::2] | luma_counts[::2, 1::2] | luma_counts[1::2, 1::2]) > 0
    has_ac = ac_counts.any(axis=(0, 3))
    has_dc = has_ac | dc.any(axis=(0, 3))
    patterns = 16 * has_dc + 16 * has_ac + sum(quarters[bit // 2 :: 2, bit % 2 :: 2] << bit for bit in range(4))
    _add_headers(bits, patterns.ravel())

    parts = headers[:, None, :, None] + _FIRST_LUMA + _LUMA_ORDER[:, None, :]
    coded = np.flatnonzero(quarters.repeat(2, 0).repeat(2, 1))
    add_blocks(bits, parts.take(coded), luma.reshape(-1, 16).take(coded, 0), _neighbours(luma_counts).take(coded))

    parts = headers[has_dc] + _FIRST_DC + np.arange(2)[:, None]
    add_blocks(bits, parts.ravel(), dc[:, has_dc].reshape(-1, 4), np.full(parts.size, CHROMA_DC))

    parts = headers[has_ac][:, None] + _FIRST_AC + np.arange(8).reshape(2, 1, 4)
    grid = ac_counts.reshape(2, rows, columns, 2, 2).swapaxes(2, 3).reshape(2, 2 * rows, 2 * columns)
    neighbours = _neighbours(grid).reshape(2, rows, 2, columns, 2).swapaxes(2, 3)
    add_blocks(bits, parts.ravel(), ac[:, has_ac].reshape(-1, 15), neighbours[:, has_ac].ravel())


def _add_headers(bits: BitString, patterns: Integers) -> None:
    """A macroblock without levels is skipped. Each of the others says how many were skipped before it."""
    coded = np.flatnonzero(patterns)
    skipped = np.diff(coded, prepend=-1, append=len(patterns)) - 1
    bits.add(_PARTS * coded, exp_golomb(skipped[:-1]))
    bits.add(_PARTS * coded, (0b111, 3))  # one partition, which has not moved
    bits.add(_PARTS * coded, exp_golomb(_PATTERN_CODES[patterns[coded]]))
    bits.add(_PARTS * coded, (1, 1))  # the same quantiser
    bits.add_text(_PARTS * len(patterns), (ue(int(skipped[-1])) if skipped[-1] else "") + "1")


def _counts(levels: Levels) -> Integers:
    """How many of each block's 16 are not zero. Counting bits is several times quicker than summing."""
    halves = np.bitwise_count((levels != 0).view(np.uint64))
    return halves[..., 0] + halves[..., 1]


def _neighbours(counts: Integers) -> Integers:
    """The mean count of the blocks above and to the left, of those that there are."""
    means = np.zeros_like(counts)
    means[..., 0, 1:], means[..., 1:, 0] = counts[..., 0, :-1], counts[..., :-1, 0]
    means[..., 1:, 1:] = (counts[..., 1:, :-1] + counts[..., :-1, 1:] + 1) // 2
    return means


def _unit(kind: int, payload: bytes) -> bytes:
    return bytes([kind]) + _START_CODE.sub(b"\0\0\3", payload)
