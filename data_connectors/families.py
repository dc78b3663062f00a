"""Images that a split must keep together: copies of one picture, and frames that look alike."""

from collections import Counter

import numpy as np

from data_connectors.groups import series_in_names
from data_connectors.leaks import copy_pairs
from data_connectors.likeness import MAX_DIFFERENT_BITS, candidates, in_every_orientation
from data_connectors.paths import split_of_folder, without_layout
from data_connectors.records import Columns, Indices, Texts, strings, texts
from data_connectors.signatures import Signatures

# Of the images. A larger family would leave too little to choose from, as all frames of a still camera would.
MAX_SCENE_FRACTION, MAX_COPIES_FRACTION = 1 / 3, 1 / 2


def find_families(columns: Columns, signatures: Signatures) -> Indices:
    """For each image, the first row of its family."""
    rows = np.arange(len(columns))
    named = _or_else(_by_name(strings(columns.keys)), rows, MAX_COPIES_FRACTION)
    if not (count := len(signatures.rows)):
        return named
    scenes = named
    for found, bits in candidates(signatures.hashes, in_every_orientation(signatures.hashes)):
        close = bits <= MAX_DIFFERENT_BITS
        scenes = joined(scenes, signatures.rows[close], signatures.rows[found[close] % count])
    if np.bincount(scenes).max() <= MAX_SCENE_FRACTION * len(rows):
        return scenes
    pairs = np.array(list(copy_pairs(columns, signatures, signatures)), np.int64).reshape(-1, 2)
    copies = _or_else(joined(named, *pairs.T), named, MAX_COPIES_FRACTION)
    return _or_else(scenes, copies, MAX_SCENE_FRACTION)


def _by_name(keys: list[str]) -> Indices:
    """Where one file name is in the folders of two splits, each folder numbers its own images."""
    paths = list(map(without_layout, keys))
    uses = Counter(paths)
    folders = (split_of_folder(key) if uses[path] > 1 else None for key, path in zip(keys, paths, strict=True))
    return first_rows(
        texts(f"{folder}/{unit}" for folder, (_, unit) in zip(folders, series_in_names(keys), strict=True))
    )


def first_rows(values: Texts | Indices) -> Indices:
    """For each value, the first row that has it."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]


def joined(families: Indices, rows: Indices, others: Indices) -> Indices:
    """The families once that of each row is one with that of its other."""
    while (apart := families[rows] != families[others]).any():
        ends = np.sort([families[rows[apart]], families[others[apart]]], axis=0)
        families = families.copy()
        np.minimum.at(families, ends[1], ends[0])
        while (families != families[families]).any():
            families = families[families]
    return families


def _or_else(families: Indices, smaller: Indices, fraction: float) -> Indices:
    """`smaller` takes the place of each family that is too large."""
    return np.where(np.bincount(families)[families] <= fraction * len(families), families, smaller)
