"""Splits for datasets that come without one."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from data_connectors.dataset import Record


def split_records(records: Sequence[Record], ratio: tuple[float, float, float] = (8, 2, 0)) -> list[Record]:
    """Move some training records to val, and to test if there is none, in the ratio train : val : test."""
    train, val, test = ratio
    has_test = any(record.split == "test" for record in records)
    for name, share in (("test", 0 if has_test else test / sum(ratio)), ("val", val / (train + val))):
        training = [record for record in records if record.split == "train"]
        held = _hold_out(training, share) if share and training else set()
        records = [replace(record, split=name) if record.key in held else record for record in records]
    return list(records)


def _hold_out(records: Sequence[Record], share: float) -> set[str]:
    """The keys of about `share` of the records. They depend on the data alone, never on a seed.

    Neighbouring frames look alike, so a random split would leak. Whole sequences (names that differ only
    in their last number) are held out where that leaves enough to learn from; otherwise the end of each is.
    """
    sequences: dict[str, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: _natural_order(record.key)):
        sequences[_sequence_name(record.key)].append(record)
    groups = list(sequences.values())
    held = _whole_sequences(groups, records, share) or _sequence_ends(groups, share) or groups[-1][-1:]
    return {record.key for record in held} if len(held) < len(records) else set()


def _whole_sequences(groups: list[list[Record]], records: Sequence[Record], share: float) -> list[Record]:
    wanted = share * len(records)
    spare = Counter({label: count // 2 for label, count in _label_counts(records).items()})
    stride = round(1 / share)
    held: list[Record] = []
    # Evenly spaced ones first, so that the choice spans the dataset and not one end of the alphabet.
    for group in (group for start in reversed(range(stride)) for group in groups[start::stride]):
        counts = _label_counts(group)
        if len(held) < wanted and len(held) + len(group) <= 2 * wanted and counts <= spare:
            held += group
            spare -= counts
    return held if len(held) >= wanted / 2 else []


def _sequence_ends(groups: list[list[Record]], share: float) -> list[Record]:
    return [record for group in groups for record in group[len(group) - round(len(group) * share) :]]


def _label_counts(records: Sequence[Record]) -> Counter[int]:
    return Counter(label for record in records for label in record.labels[~record.ignored].tolist())


def _sequence_name(key: str) -> str:
    stem = key.rpartition(".")[0].partition(".rf.")[0]  # Roboflow appends a hash to each name
    return re.sub(r"\d+(?=[^\d/]*$)", "", stem)


def _natural_order(key: str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", key)]
