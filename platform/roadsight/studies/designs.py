"""Which of a study's changes each row has, and which row it is measured against."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

Design = Literal["one-at-a-time", "cumulative", "leave-one-out", "factorial"]

BASELINE, EVERYTHING = "baseline", "all changes"
MAX_FACTORS = 6


class Mix(NamedTuple):
    name: str
    changes: tuple[str, ...]
    reference: str | None


def mixes(design: Design, changes: Sequence[str]) -> list[Mix]:
    """The baseline comes first."""
    match design:
        case "one-at-a-time":
            rows = [Mix(name, (name,), BASELINE) for name in changes]
        case "cumulative":
            before = [BASELINE, *changes]
            rows = [Mix(name, tuple(changes[: place + 1]), before[place]) for place, name in enumerate(changes)]
        case "leave-one-out":
            rows = [Mix(EVERYTHING, tuple(changes), BASELINE)]
            if len(changes) > 1:
                rows += [Mix(f"without {gone}", tuple(n for n in changes if n != gone), EVERYTHING) for gone in changes]
        case "factorial":
            subsets = (subset for size in range(len(changes)) for subset in itertools.combinations(changes, size + 1))
            rows = [Mix(" + ".join(subset), subset, BASELINE) for subset in subsets]
    return [Mix(BASELINE, (), None), *rows]
