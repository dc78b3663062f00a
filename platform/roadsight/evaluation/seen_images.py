"""Which of a dataset's images a model has been trained or validated on. Names prove nothing, so files are compared."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from data_connectors.dataset import Record
from data_connectors.storage import Store
from data_connectors.storage.node_cache import read_cached
from roadsight.inference.card import ImageDigests

_DIGEST_CHARACTERS = 16


class Seen(NamedTuple):
    """Keys of images."""

    trained: set[str]
    validated: set[str]


def digests_of(store: Store, records: Sequence[Record]) -> list[str]:
    def digest(record: Record) -> str:
        return hashlib.sha256(read_cached(store, record.key, record.version)).hexdigest()[:_DIGEST_CHARACTERS]

    return store.map(digest, records)


def recognise(digests: ImageDigests, store: Store, records: Sequence[Record]) -> Seen:
    files = dict(zip((record.key for record in records), digests_of(store, records), strict=True))

    def among(listed: str) -> set[str]:
        known = set(listed.split())
        return {key for key, digest in files.items() if digest in known}

    return Seen(among(digests.trained), among(digests.validated))
