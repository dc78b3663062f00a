"""Splits for datasets that come without one."""

import hashlib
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

    Neighbouring frames look alike, so a random split would leak. Whole sequences are held out where that
    leaves enough to learn from; otherwise the end of each is.
    """
    groups = _sequences(records)
    held = _whole_sequences(groups, records, share) or _sequence_ends(groups, share) or groups[-1][-1:]
    return {record.key for record in held} if len(held) < len(records) else set()


def _whole_sequences(groups: list[list[Record]], records: Sequence[Record], share: float) -> list[Record]:
    wanted = share * len(records)
    spare = Counter({label: count // 2 for label, count in _label_counts(records).items()})
    held: list[Record] = []
    for group in groups:
        counts = _label_counts(group)
        if len(held) < wanted and len(held) + len(group) <= 2 * wanted and counts <= spare:
            held += group
            spare -= counts
    return held if len(held) >= wanted / 2 else []


def _sequence_ends(groups: list[list[Record]], share: float) -> list[Record]:
    return [record for group in groups for record in group[len(group) - round(len(group) * share) :]]


def _label_counts(records: Sequence[Record]) -> Counter[int]:
    return Counter(label for record in records for label in record.labels[~record.ignored].tolist())


def _sequences(records: Sequence[Record]) -> list[list[Record]]:
    """Groups of names that differ only in their frame number: of the numbers in a name, the one that varies most.

    They come in the order of a hash of their names, so that adding one hardly changes which are held out.
    """
    by_pattern: dict[tuple[str, ...], list[tuple[list[str], Record]]] = defaultdict(list)
    for record in records:
        stem = record.key.rpartition(".")[0].partition(".rf.")[0]  # Roboflow appends a hash to each name
        parts = re.split(r"([0-9]+)", stem)
        by_pattern[tuple(parts[::2])].append((parts[1::2] or ["0"], record))

    sequences: dict[str, list[Record]] = defaultdict(list)
    for pattern, members in by_pattern.items():
        variety = [len(set(column)) for column in zip(*(numbers for numbers, _ in members), strict=True)]
        frame = max(reversed(range(len(variety))), key=variety.__getitem__)
        for numbers, record in sorted(members, key=lambda member: int(member[0][frame])):
            sequences[repr((pattern, numbers[:frame], numbers[frame + 1 :]))].append(record)
    return [sequences[name] for name in sorted(sequences, key=lambda name: hashlib.sha256(name.encode()).digest())]
