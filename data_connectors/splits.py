"""A validation split for datasets that come without one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from data_connectors.dataset import Record

VALIDATION_SHARE = 0.2


def hold_out(records: Sequence[Record]) -> set[str]:
    """The keys to validate on. They depend on the data alone, never on a seed.

    Neighbouring frames look alike, so a random split would leak. Whole sequences (names that differ only
    in their last number) are held out where that leaves enough to learn from; otherwise the end of each is.
    """
    sequences: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: _natural_order(record.key)):
        sequences[_sequence_name(record.key)].append(record)
    groups = list(sequences.values())
    held = _whole_sequences(groups, records) or _sequence_ends(groups) or groups[-1][-1:]
    return {record.key for record in held} if len(held) < len(records) else set()


def _whole_sequences(groups: list[list[Record]], records: Sequence[Record]) -> list[Record]:
    wanted = VALIDATION_SHARE * len(records)
    spare = Counter({label: count // 2 for label, count in _label_counts(records).items()})
    stride = round(1 / VALIDATION_SHARE)
    held: list[Record] = []
    # Every fifth first, so that the choice spans the dataset and not one end of the alphabet.
    for group in (group for start in reversed(range(stride)) for group in groups[start::stride]):
        counts = _label_counts(group)
        if len(held) < wanted and len(held) + len(group) <= 2 * wanted and counts <= spare:
            held += group
            spare -= counts
    return held if len(held) >= wanted / 2 else []


def _sequence_ends(groups: list[list[Record]]) -> list[Record]:
    return [record for group in groups for record in group[len(group) - round(len(group) * VALIDATION_SHARE) :]]


def _label_counts(records: Sequence[Record]) -> Counter[int]:
    return Counter(label for record in records for label in record.labels[~record.ignored].tolist())


def _sequence_name(key: str) -> str:
    stem = key.rpartition(".")[0].partition(".rf.")[0]  # Roboflow appends a hash to each name
    return re.sub(r"\d+(?=[^\d/]*$)", "", stem)


def _natural_order(key: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key)]
