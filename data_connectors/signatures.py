"""The perceptual hashes of a dataset's images, computed once for each version of a file."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from data_connectors.errors import ImageError
from data_connectors.images import decode
from data_connectors.index_cache import SignatureCache
from data_connectors.layouts import layout_keys, same_layouts
from data_connectors.likeness import DIGEST_BYTES, HASH_BYTES, Hashes, signature
from data_connectors.records import Columns, Indices, Mask, strings, text
from data_connectors.storage import Store
from data_connectors.storage.node_cache import read_cached

# Training does not wait for more than this to be fetched and decoded.
MAX_IMAGES_SIGNED, MAX_BYTES_SIGNED = 20_000, 1 << 30

MIN_IMAGES_ANNOUNCED = 2000
MAX_THREADS = 8  # each holds a decoded frame

_log = logging.getLogger("roadsight.data")


class Signatures(NamedTuple):
    """Of some of a dataset's images."""

    rows: Indices
    hashes: Hashes
    digests: Hashes

    @classmethod
    def of(cls, rows: Indices, signatures: Sequence[bytes | None]) -> "Signatures":
        table = np.frombuffer(b"".join(filter(None, signatures)), np.uint8).reshape(-1, HASH_BYTES + DIGEST_BYTES)
        return cls(
            rows[np.array(list(map(bool, signatures)), np.bool_)], table[:, :HASH_BYTES].copy(), table[:, HASH_BYTES:]
        )

    def among(self, chosen: Mask) -> "Signatures":
        """`chosen` has a flag for each of the dataset's images."""
        kept = chosen[self.rows]
        return Signatures(self.rows[kept], self.hashes[kept], self.digests[kept])


def signatures_of(store: Store, columns: Columns) -> Signatures:
    """What is fetched from S3 for this stays in the node's cache, where training finds it."""
    rows = _rows_to_sign(columns)
    files = [(text(columns.keys.item(row)), columns.versions.item(row).decode()) for row in rows.tolist()]
    cache = SignatureCache(store)
    known = cache.load()
    if missing := [file for file in files if file not in known]:
        if len(missing) >= MIN_IMAGES_ANNOUNCED:
            _log.info("Comparing %d images, to keep copies out of different splits. This is done once", len(missing))
        with ThreadPoolExecutor(MAX_THREADS) as pool:  # decoding releases the interpreter's lock
            known |= zip(missing, pool.map(lambda file: sign(store, *file), missing), strict=True)
        cache.save({file: known[file] for file in files})
    return Signatures.of(rows, [known[file] for file in files])


def sign(store: Store, key: str, version: str) -> bytes:
    """Compute an image's signature. It is empty if the image has none, or cannot be decoded."""
    try:
        return signature(decode(read_cached(store, key, version))) or b""
    except ImageError:
        return b""  # training names it


def _rows_to_sign(columns: Columns) -> Indices:
    """Every image in use. In a large set, only those whose boxes lie like another's, as a copy's do."""
    rows = np.flatnonzero((columns.splits != b"unlisted") & (columns.versions != b""))
    sizes = np.array([int(version.partition("-")[0] or 0) for version in strings(columns.versions)])
    if len(rows) > MAX_IMAGES_SIGNED or sizes[rows].sum() > MAX_BYTES_SIGNED:
        rows = same_layouts(layout_keys(columns), rows)
        rows = np.sort(rows[sizes[rows].cumsum() <= MAX_BYTES_SIGNED][:MAX_IMAGES_SIGNED])
    return rows if len(rows) > 1 else rows[:0]
