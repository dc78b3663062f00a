"""H.264's coding of a block's coefficients (CAVLC, clause 9.2), for all the blocks of a frame at once."""

import numpy as np

from data_connectors.video_writer.bits import BitString, Codes, Integers
from data_connectors.video_writer.tables import CHROMA_DC_TOTAL_ZEROS, COEFF_TOKEN, RUN_BEFORE, TOTAL_ZEROS

CHROMA_DC = -1  # in the place of the neighbours' count

_FIRST_TOKEN_ROWS = 17 * np.array([0, 0, 1, 1, 2, 2, 2, 2, *[3] * 9, 4])  # by the neighbours' count


def add_blocks(bits: BitString, parts: Integers, blocks: Integers, neighbours: Integers) -> None:
    """Code each row of `blocks`, which is in zigzag order, into its part. `neighbours` is the standard's nC."""
    size = blocks.shape[1]
    backwards = blocks[:, ::-1].ravel()  # coding starts at the highest frequency
    places = np.flatnonzero(backwards != 0)
    levels, owners = backwards[places].astype(np.int64), places // size
    counts = np.bincount(owners, minlength=len(blocks))
    firsts = counts.cumsum() - counts

    ones, signs = np.zeros((2, len(blocks)), np.int64)
    rows = np.arange(len(blocks))
    for rank in range(3):
        rows = rows[counts[rows] > rank]
        rows = rows[np.abs(levels[firsts[rows] + rank]) == 1]
        ones[rows] += 1
        signs[rows] = 2 * signs[rows] + (levels[firsts[rows] + rank] < 0)
    token, length = map(np.asarray, COEFF_TOKEN[_FIRST_TOKEN_ROWS[neighbours] + counts, ones])
    bits.add(parts, (token << ones | signs, length + ones))

    rows = np.flatnonzero(counts > ones)
    _add_levels(bits, parts[rows], levels, firsts[rows], counts[rows], ones[rows])

    rows = np.flatnonzero((counts > 0) & (counts < size))
    at, lasts = firsts[rows], firsts[rows] + counts[rows] - 1
    zeros = size - places[at] % size - counts[rows]
    bits.add(parts[rows], (CHROMA_DC_TOTAL_ZEROS if size == 4 else TOTAL_ZEROS)[counts[rows] - 1, zeros])
    while (going := np.flatnonzero((zeros > 0) & (at < lasts))).size:
        rows, at, lasts, zeros = rows[going], at[going], lasts[going], zeros[going]
        runs = places[at + 1] - places[at] - 1
        bits.add(parts[rows], RUN_BEFORE[np.minimum(zeros, 7) - 1, runs])
        at, zeros = at + 1, zeros - runs


def _add_levels(
    bits: BitString, parts: Integers, levels: Integers, firsts: Integers, counts: Integers, ones: Integers
) -> None:
    """The coefficients after the trailing ones. The length of each one's suffix follows from those before it."""
    at, ends = firsts + ones, firsts + counts
    suffix_lengths = ((counts > 10) & (ones < 3)).astype(np.int64)
    saving = 2 * (ones < 3)  # the first cannot be 1 or -1, or it would be a trailing one
    while at.size:
        magnitudes = np.abs(levels[at])
        bits.add(parts, _level_codes(2 * magnitudes - 2 + (levels[at] < 0) - saving, suffix_lengths))
        suffix_lengths = np.maximum(suffix_lengths, 1)
        suffix_lengths += (magnitudes > 3 << (suffix_lengths - 1)) & (suffix_lengths < 6)
        going = np.flatnonzero(at + 1 < ends)
        parts, at, ends, suffix_lengths = parts[going], at[going] + 1, ends[going], suffix_lengths[going]
        saving = np.zeros_like(at)


def _level_codes(numbers: Integers, suffix_lengths: Integers) -> Codes:
    """As many zeros as the prefix says, a one, and the suffix."""
    prefixes = numbers >> suffix_lengths
    suffixes, lengths = numbers - (prefixes << suffix_lengths), suffix_lengths.copy()
    is_medium = (suffix_lengths == 0) & (numbers >= 14)
    prefixes[is_medium], suffixes[is_medium], lengths[is_medium] = 14, numbers[is_medium] - 14, 4
    excess = numbers - (15 << np.maximum(suffix_lengths, 1))
    is_large = excess >= 0
    prefixes[is_large], suffixes[is_large], lengths[is_large] = 15, excess[is_large], 12
    return 1 << lengths | suffixes, prefixes + 1 + lengths
