"""Splits for datasets that come without one.

Neighbouring frames look alike, so a split by image would leak. Whole groups are held out instead.
"""

import hashlib
from dataclasses import replace

import numpy as np

from data_connectors.families import first_rows, joined
from data_connectors.paths import natural_order
from data_connectors.records import Columns, Indices, Texts, text

Ratio = tuple[float, float, float]  # train : val : test

DEFAULT_RATIO = (8, 2, 0)

_LEEWAY = 1.25
# Some sets are in order of class. A sequence is cut into more pieces, each with a stretch held out, until every
# class that is not rare has about its fraction.
_PIECES, MIN_PIECE_LENGTH, MIN_TO_BALANCE = (1, 4, 16, 64), 100, 50


def with_splits(
    columns: Columns, families: Indices, ratio: Ratio = DEFAULT_RATIO, seed: int = 0, *, whole_groups: bool
) -> Columns:
    """Move some training images to val, and to test if there is none. Each family stays on one side.

    Where the groups are too few or too uneven for that, a stretch of each is held out, unless `whole_groups` is set.
    """
    train, val, test = ratio
    splits = columns.splits.astype("S8")
    has_test = (splits == b"test").any()
    for name, fraction in ((b"test", 0 if has_test else test / sum(ratio)), (b"val", val / (train + val))):
        training = np.flatnonzero(splits == b"train")
        if fraction and len(training) > 1:
            splits[_hold_out(columns, families, training, fraction, seed, whole_groups)] = name
    return replace(columns, splits=splits)


def _hold_out(
    columns: Columns, families: Indices, rows: Indices, fraction: float, seed: int, whole_groups: bool
) -> Indices:
    # Groups that share a family count as one.
    leaders = joined(first_rows(columns.groups), rows, rows[first_rows(families[rows])])
    groups, wanted = _shuffled_groups(columns.groups[leaders], rows, seed), fraction * len(rows)
    classes = int(columns.labels.max(initial=0)) + 1

    def objects(images: Indices) -> Indices:
        boxes = columns.box_rows(images)
        return np.bincount(columns.labels[boxes[~columns.ignored[boxes]]], minlength=classes)

    total = objects(rows)
    spare = total * max(0.5, fraction * _LEEWAY)  # so that every class keeps enough to be learnt from
    held, count = [], 0
    for group in groups:
        comes_closer = count + len(group) / 2 <= wanted and count + len(group) < len(rows)
        if comes_closer and ((counts := objects(group)) <= spare).all():
            held.append(group)
            count += len(group)
            spare -= counts
    if count >= wanted / 2:
        return np.concatenate(held)

    if whole_groups and len(groups) > 1:
        return _nearest_count(groups, wanted)
    for group in sorted(groups, key=lambda group: abs(len(group) - wanted)):
        if wanted / 2 <= len(group) <= len(rows) / 2 and (objects(group) < np.maximum(total, 1)).all():
            return group

    # Now groups are cut, each on its own, and a family goes where its first image does.
    firsts = rows[first_rows(families[rows])]
    own_groups = _shuffled_groups(columns.groups, np.unique(firsts), seed)
    sequences = [_in_frame_order(columns, group) for group in own_groups]
    for pieces in _PIECES:
        runs = (run for frames in sequences for run in _cut(frames, pieces))
        stretches = rows[np.isin(firsts, np.concatenate([_stretch(run, fraction, seed) for run in runs]))]
        fractions = (objects(stretches) / np.maximum(total, 1))[total >= MIN_TO_BALANCE]
        if ((fraction / 2 <= fractions) & (fractions <= fraction * 2)).all():
            break
    last = rows[firsts == own_groups[-1][-1]]
    return next((held for held in (stretches, last) if 0 < len(held) < len(rows)), rows[-1:])


def _shuffled_groups(of_each_image: Texts, rows: Indices, seed: int) -> list[Indices]:
    """In the order of a hash of their names, so that adding a group hardly changes which are held out."""
    rows = rows[np.argsort(of_each_image[rows], kind="stable")]
    names, starts = np.unique(of_each_image[rows], return_index=True)
    groups = dict(zip(names.tolist(), np.split(rows, starts[1:]), strict=True))
    return [groups[name] for name in sorted(groups, key=lambda name: hashlib.sha256(b"%d %b" % (seed, name)).digest())]


def _nearest_count(groups: list[Indices], wanted: float) -> Indices:
    """The smallest groups, as many as come nearest to `wanted`: one at least, and never all."""
    rising = sorted(groups, key=len)[:-1]
    last = int(np.abs(np.cumsum([len(group) for group in rising]) - wanted).argmin())
    return np.concatenate(rising[: last + 1])


def _in_frame_order(columns: Columns, group: Indices) -> Indices:
    return np.array(sorted(group.tolist(), key=lambda row: natural_order(text(columns.keys.item(row)))))


def _cut(frames: Indices, pieces: int) -> list[Indices]:
    return np.array_split(frames, max(min(pieces, len(frames) // MIN_PIECE_LENGTH), 1))


def _stretch(frames: Indices, fraction: float, seed: int) -> Indices:
    """Consecutive frames. Seed 0 takes the last, which have neighbours in train on one side only."""
    rest = len(frames) - round(len(frames) * fraction)
    start = int(np.random.default_rng(seed).integers(rest + 1)) if seed else rest
    return frames[start : start + len(frames) - rest]
