"""What a split's held-out images have in common with its training images."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from data_connectors.layouts import layout_keys, show_same_objects
from data_connectors.likeness import (
    MAX_DIFFERENT_BITS,
    ORIENTATIONS,
    different_bits,
    in_every_orientation,
    nearest,
)
from data_connectors.originals import original_names, plain_name
from data_connectors.problems import Problem
from data_connectors.records import Columns, strings, text
from data_connectors.signatures import Signatures

MAX_GROUP_FRACTION = 0.8
MAX_BITS_OF_COPY = 24
MAX_BITS_OF_MIRROR = 10  # whatever the labels say: no still camera gives a mirrored frame


class Twins(NamedTuple):
    """Two images in different splits."""

    key: str
    split: str
    other_key: str
    other_split: str


class Leaks(NamedTuple):
    copies: list[Twins]  # each training image that repeats a held-out one
    twins: list[Twins]  # each held-out image that looks like one in an earlier split, with the closest
    groups: dict[str, Counter[str]]  # those that are in two splits, with their images in each

    def problems(self) -> Iterator[Problem]:
        for pair in self.copies:
            detail = f"it repeats {pair.other_key} in {pair.other_split}, so training leaves it out"
            yield Problem("held-out image in train", pair.key, detail)
        for pair in self.twins:
            detail = f"in {pair.split}, and like {pair.other_key} in {pair.other_split}"
            yield Problem("near-identical images", pair.key, detail)
        for group, counts in self.groups.items():
            parts = ", ".join(f"{count} in {split}" for split, count in sorted(counts.items()))
            yield Problem("group in two splits", group, f"{parts}; if they show one scene, scores will be too high")


def find_leaks(columns: Columns, signatures: Signatures) -> Leaks:
    """Find the copies, near-identical images and groups that lie in more than one split."""

    def twins(row: int, other: int) -> Twins:
        return Twins(*(text(column.item(each)) for each in (row, other) for column in (columns.keys, columns.splits)))

    training, held_out = columns.splits == b"train", np.isin(columns.splits, [b"val", b"test"])
    copies = dict(_named_copies(columns))
    copies |= copy_pairs(columns, signatures.among(training), signatures.among(held_out))
    alike = []
    for earlier, later in combinations((b"train", b"val", b"test"), 2):
        pairs = _alike(signatures.among(columns.splits == later), signatures.among(columns.splits == earlier))
        alike += [twins(row, other) for row, other in pairs]
    return Leaks([twins(*pair) for pair in sorted(copies.items())], alike, _straddling_groups(columns))


def _alike(wanted: Signatures, among: Signatures) -> Iterator[tuple[int, int]]:
    if len(among.rows):
        found, bits = nearest(wanted.hashes, in_every_orientation(among.hashes))
        close = bits <= MAX_DIFFERENT_BITS
        yield from zip(wanted.rows[close].tolist(), among.rows[found[close] % len(among.rows)].tolist(), strict=True)


def copy_pairs(columns: Columns, wanted: Signatures, among: Signatures) -> Iterator[tuple[int, int]]:
    """Rows that show the same picture with the same objects, or that are mirrored or exact copies.

    A still camera's frames all have close hashes, so images with the closest layouts of boxes are compared too.
    """
    if not (count := len(among.rows)):
        return
    oriented, keys = in_every_orientation(among.hashes), layout_keys(columns)[:, 0]
    by_layout = np.argsort(keys[among.rows], kind="stable")
    places = keys[among.rows][by_layout].searchsorted(keys[wanted.rows])
    suspects = [by_layout.take(places + step, mode="clip") for step in (-1, 0, 1)]
    for others in (nearest(wanted.hashes, oriented)[0] % count, *suspects):
        bits = different_bits(wanted.hashes, oriented.reshape(ORIENTATIONS, count, -1)[:, others])
        is_close = (bits.min(axis=0) <= MAX_BITS_OF_COPY) & (wanted.rows != among.rows[others])
        for place in np.flatnonzero(is_close).tolist():
            row, other = wanted.rows.item(place), among.rows.item(others[place])
            orientation = int(bits[:, place].argmin())
            is_exact = (wanted.digests[place] == among.digests[others[place]]).all()
            is_mirrored = orientation and bits[orientation, place] <= MAX_BITS_OF_MIRROR
            if is_exact or is_mirrored or show_same_objects(columns.record(row), columns.record(other), orientation):
                yield row, other


def _named_copies(columns: Columns) -> Iterator[tuple[int, int]]:
    """Training images whose names say that they share their original with a held-out image."""
    names, splits = list(map(plain_name, strings(columns.keys))), columns.splits.tolist()
    families = defaultdict(list)
    for row, original in enumerate(original_names(names)):
        families[original].append(row)
    for rows in families.values():
        training = [row for row in rows if splits[row] == b"train"]
        held_out = [row for row in rows if splits[row] in (b"val", b"test")]
        # With one name on both sides, each split numbers its own images.
        if held_out and {names[row] for row in training}.isdisjoint(names[row] for row in held_out):
            yield from ((row, held_out[0]) for row in training)


def _straddling_groups(columns: Columns) -> dict[str, Counter[str]]:
    splits: dict[str, Counter[str]] = defaultdict(Counter)
    for group, split in zip(strings(columns.groups), strings(columns.splits), strict=True):
        if split != "unlisted":
            splits[group][split] += 1
    # Where nearly all names are one series, they say nothing of scenes.
    most = MAX_GROUP_FRACTION * sum(counts.total() for counts in splits.values())
    return {group: counts for group, counts in splits.items() if len(counts) > 1 and counts.total() <= most}
