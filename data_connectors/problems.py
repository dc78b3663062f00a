"""What is wrong with a dataset."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self, overload

import numpy as np
from numpy.typing import NDArray

from data_connectors.records import Indices, starts_of

_UNREADABLE_FRACTION = 0.05


def too_many_unreadable(unreadable: int, images: int) -> bool:
    """Whether so many of the images are damaged that work must stop."""
    return unreadable > max(_UNREADABLE_FRACTION * images, 1) or unreadable == images


class Problem(NamedTuple):
    kind: str
    where: str
    detail: str
    fatal: bool = False  # the labels are refused; any other problem was repaired or left out


@dataclass(frozen=True, eq=False)
class Problems(Sequence[Problem]):
    """Packed into one array, because there can be one for every box. Fatal problems come first."""

    packed: NDArray[np.uint8]
    starts: Indices
    kinds: dict[str, int]  # how many there are of each
    fatal: int

    @classmethod
    def of(cls, problems: Sequence[Problem]) -> Self:
        ordered = sorted(problems, key=lambda problem: not problem.fatal)
        rows = [json.dumps(problem).encode() for problem in ordered]
        return cls(
            np.frombuffer(b"".join(rows), np.uint8),
            starts_of([len(row) for row in rows]),
            dict(Counter(problem.kind for problem in ordered)),
            sum(problem.fatal for problem in ordered),
        )

    def __len__(self) -> int:
        return len(self.starts) - 1

    @overload
    def __getitem__(self, index: int) -> Problem: ...
    @overload
    def __getitem__(self, index: slice) -> list[Problem]: ...
    def __getitem__(self, index: int | slice) -> Problem | list[Problem]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = range(len(self))[index]
        return Problem(*json.loads(self.packed[self.starts[row] : self.starts[row + 1]].tobytes()))
