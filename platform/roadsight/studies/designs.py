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
                for left_out in changes:
                    others = tuple(change for change in changes if change != left_out)
                    rows.append(Mix(f"without {left_out}", others, EVERYTHING))
        case "factorial":
            subsets = (subset for size in range(len(changes)) for subset in itertools.combinations(changes, size + 1))
            rows = [Mix(" + ".join(subset), subset, BASELINE) for subset in subsets]
    return [Mix(BASELINE, (), None), *rows]
