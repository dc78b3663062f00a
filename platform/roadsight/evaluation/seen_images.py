"""Which images a model has been trained or validated on. Names prove nothing, so contents are compared."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from data_connectors.dataset import Dataset, Record
from data_connectors.layouts import layout_keys
from data_connectors.leaks import MAX_BITS_OF_COPY
from data_connectors.likeness import HASH_BYTES, different_bits, in_every_orientation
from data_connectors.records import Columns, Indices
from data_connectors.signatures import sign, signatures_of
from data_connectors.storage import Store
from data_connectors.storage.node_cache import read_cached
from roadsight.inference.card import ImageDigests

_DIGEST_CHARACTERS = 16
_LAYOUT_TOLERANCE = 5e-3  # for boxes that were rounded to the pixels of a smaller copy


class Seen(NamedTuple):
    """Keys of images."""

    trained: set[str]
    validated: set[str]


def digests_of(store: Store, records: Sequence[Record]) -> list[str]:
    """Hash each record's file, in the short form that a model's card keeps."""

    def digest(record: Record) -> str:
        return hashlib.sha256(read_cached(store, record.key, record.version)).hexdigest()[:_DIGEST_CHARACTERS]

    return store.map(digest, records)


def pictures_of(dataset: Dataset, rows: Indices) -> list[str]:
    """For those of these images that have boxes, and that were signed in the search for leaks."""
    keys = layout_keys(dataset.columns)
    chosen = np.isin(np.arange(len(keys)), rows) & (keys[:, 0] > 0)
    signed = signatures_of(dataset.store, dataset.columns).among(chosen)
    return [
        f"{picture.tobytes().hex()},{first:.4f},{second:.4f}"
        for picture, (first, second) in zip(signed.hashes, keys[signed.rows].tolist(), strict=True)
    ]


def recognise(digests: ImageDigests, store: Store, records: Sequence[Record]) -> Seen:
    """Find which of `records` a model with these `digests` was trained or validated on."""
    files = dict(zip((record.key for record in records), digests_of(store, records), strict=True))

    def among(listed: str) -> set[str]:
        known = set(listed.split())
        return {key for key, digest in files.items() if digest in known}

    trained, validated = among(digests.trained), among(digests.validated)
    others = [record for record in records if record.key not in trained and record.key not in validated]
    return Seen(trained | _copies(digests.trained_pictures, store, others), validated)


def _copies(pictures: str, store: Store, records: Sequence[Record]) -> set[str]:
    """Resized, re-encoded or mirrored ones. The boxes must agree too, or all frames of a still camera would count."""
    if not (pictures and records):
        return set()
    words = sorted((word.split(",") for word in pictures.split()), key=lambda word: float(word[1]))
    hashes = np.frombuffer(bytes.fromhex("".join(word[0] for word in words)), np.uint8).reshape(-1, HASH_BYTES)
    keys = np.array([word[1:] for word in words], float).T.copy()

    def is_copy(pair: tuple[Record, list[float]]) -> bool:
        record, (first, second) = pair
        near = slice(*keys[0].searchsorted([first - _LAYOUT_TOLERANCE, first + _LAYOUT_TOLERANCE]))
        suspects = hashes[near][np.abs(keys[1, near] - second) <= _LAYOUT_TOLERANCE]
        if not (len(suspects) and (signature := sign(store, record.key, record.version))):
            return False
        turned = in_every_orientation(np.frombuffer(signature[:HASH_BYTES], np.uint8)[None])
        return bool(different_bits(turned[:, None], suspects[None]).min() <= MAX_BITS_OF_COPY)

    verdicts = store.map(is_copy, zip(records, layout_keys(Columns.of(records)).tolist(), strict=True))
    return {record.key for record, verdict in zip(records, verdicts, strict=True) if verdict}
