"""Keep a run's held-out images out of its training."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from data_connectors.dataset import Dataset
from data_connectors.leaks import Leaks, find_leaks
from data_connectors.records import texts
from data_connectors.signatures import signatures_of
from roadsight.errors import RoadsightError

_log = logging.getLogger(__name__)

_RESPLIT = "The setting `labels: {resplit: true}` makes a split that keeps them together"

# A study plans many runs on one dataset. Each split of it is searched, and warned of, once.
_searched: WeakKeyDictionary[Dataset, dict[tuple[bytes, bool], Leaks]] = WeakKeyDictionary()


def without_leaks(original: Dataset, dataset: Dataset, keep_leaks: bool) -> tuple[Dataset, tuple[str, ...]]:
    """`dataset` without training images that repeat held-out ones, and what to know before trusting its scores.

    `dataset` is `original` with a run's labels and splits. The original's boxes are compared, so that runs which
    differ only in their classes train on the same images.
    """
    columns, searched = dataset.columns, _searched.setdefault(original, {})
    search = columns.splits.tobytes(), keep_leaks
    if is_new := search not in searched:
        compared = replace(original.columns, splits=columns.splits, groups=columns.groups)
        searched[search] = find_leaks(compared, signatures_of(dataset.store, compared))
    leaks, training = searched[search], len(dataset.split("train"))

    has_own_test = np.array_equal(columns.splits == b"test", original.columns.splits == b"test")
    given = [pair for pair in leaks.copies if dataset.has_own_split or (has_own_test and pair.other_split == "test")]
    if 2 * len(given) > training and not keep_leaks:
        del searched[search]
        raise RoadsightError(
            f"the split of {dataset.store.address} leaks: {_copies(leaks, training)}. {_RESPLIT}, "
            "and `labels: {keep_leaks: true}` trains on the split as it is"
        )
    is_kept = keep_leaks or len(leaks.copies) == training  # no split can part the copies of a single picture
    warnings = tuple(_warnings(dataset, leaks, is_kept))
    if is_new:
        for warning in warnings:
            _log.warning("%s", warning)
    if leaks.copies and not is_kept:
        is_copy = np.isin(columns.keys, texts(pair.key for pair in leaks.copies))
        dataset = replace(dataset, columns=replace(columns, splits=np.where(is_copy, b"unlisted", columns.splits)))
    return dataset, warnings


def _copies(leaks: Leaks, training: int) -> str:
    first = leaks.copies[0]
    example = f"{first.key} and {first.other_key}"
    return f"{len(leaks.copies)} of {training} training images repeat held-out ones, such as {example}"


def _warnings(dataset: Dataset, leaks: Leaks, is_kept: bool) -> Iterator[str]:
    if leaks.copies:
        outcome = "Scores will be too high" if is_kept else "They are left out of training"
        yield f"The split leaks: {_copies(leaks, len(dataset.split('train')))}. {outcome}"
    copies = {pair.key for pair in leaks.copies}
    signs = []
    if twins := [pair for pair in leaks.twins if pair.other_split == "train" and pair.other_key not in copies]:
        count, example = len({pair.key for pair in twins}), f"{twins[0].key} and {twins[0].other_key}"
        signs.append(f"{count} held-out images are near-identical to training images, such as {example}")
    if dataset.has_own_split and (groups := [name for name, counts in leaks.groups.items() if "train" in counts]):
        signs.append(f"{len(groups)} groups are on both sides, such as {groups[0]}")
    if signs:
        advice = f". {_RESPLIT}" if dataset.has_own_split else ""
        yield f"The split may leak: {', and '.join(signs)}. Scores on other footage will be lower{advice}"
