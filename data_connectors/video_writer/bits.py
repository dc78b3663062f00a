"""H.264's bit strings, many at a time."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.integer[Any]]
Codes = tuple[ArrayLike, ArrayLike]  # values, and their lengths in bits


class BitString:
    """A string of numbered parts. Each part grows on its own, so one array operation can add a code to many."""

    def __init__(self, parts: int) -> None:
        self._lengths = np.zeros(parts, np.int64)
        self._added: list[tuple[Integers, Integers, Integers]] = []

    def add(self, parts: Integers, codes: Codes) -> None:
        """Append a code of up to 32 bits to each of some different parts."""
        ends = self._lengths[parts] + np.asarray(codes[1])
        self._lengths[parts] = ends
        self._added.append((parts, ends, np.broadcast_to(codes[0], ends.shape)))

    def add_text(self, part: int, bits: str) -> None:
        for start in range(0, len(bits), 32):
            self.add(np.array([part]), (int(bits[start : start + 32], 2), len(bits[start : start + 32])))

    def to_bytes(self) -> bytes:
        """The parts in order, filled up with zeros to a whole byte."""
        parts, ends, values = map(np.concatenate, zip(*self._added, strict=True))
        total = int(self._lengths.sum())
        ends += (self._lengths.cumsum() - self._lengths)[parts]
        # A code ends in one 32-bit word and may begin in the one before. Codes share no bits, so adding joins them.
        words, shifted = (ends + 31) >> 5, values.astype(np.int64) << (-ends & 31)
        joined = np.bincount(words, shifted & 0xFFFFFFFF)[1:]
        joined[:-1] += np.bincount(words, shifted >> 32)[2:]
        return joined.astype(">u4").tobytes()[: (total + 7) // 8]


def exp_golomb(numbers: Integers) -> Codes:
    """The standard's ue(v)."""
    return numbers + 1, 2 * np.frexp(numbers + 1)[1] - 1


def ue(number: int) -> str:
    """`exp_golomb` for one number, as text."""
    return f"{number + 1:0{2 * (number + 1).bit_length() - 1}b}"


def to_bytes(bits: str) -> bytes:
    """Filled up with zeros to a whole byte."""
    return (int(bits, 2) << (-len(bits) % 8)).to_bytes((len(bits) + 7) // 8)


class CodeTable:
    """Rows of codes, written as the standard prints them."""

    def __init__(self, rows: Iterable[str]) -> None:
        table = [row.split() for row in rows]
        self._values, self._lengths = np.zeros((2, len(table), max(map(len, table))), np.int64)
        for number, row in enumerate(table):
            self._values[number, : len(row)] = [int(code, 2) for code in row]
            self._lengths[number, : len(row)] = [len(code) for code in row]

    def __getitem__(self, place: tuple[Integers, Integers]) -> Codes:
        flat = place[0] * self._values.shape[1] + place[1]
        return self._values.take(flat), self._lengths.take(flat)
