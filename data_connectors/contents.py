"""A fingerprint of a dataset that a byte-identical copy shares."""

import hashlib
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from weakref import WeakKeyDictionary

from data_connectors.dataset import Dataset
from data_connectors.index_cache import DigestCache
from data_connectors.records import strings, texts
from data_connectors.storage import LocalStore, Store

MIN_IMAGES_ANNOUNCED = 20_000

_log = logging.getLogger("roadsight.data")

# A study plans many runs on one store.
_digests: WeakKeyDictionary[Store, dict[tuple[str, str], bytes]] = WeakKeyDictionary()


def content_fingerprint(dataset: Dataset) -> str:
    """Changes with any class, label, split, group or image's bytes, and not with a file's modification time."""
    if not isinstance(dataset.store, LocalStore):
        return dataset.fingerprint()  # S3's versions are ETags, which follow the bytes
    files = list(zip(strings(dataset.columns.keys), strings(dataset.columns.versions), strict=True))
    digests = _digests_of(dataset.store, [(key, version) for key, version in files if version])
    versions = texts(digests.get(file, b"").hex() for file in files)
    return replace(dataset, columns=replace(dataset.columns, versions=versions)).fingerprint()


def _digests_of(store: Store, files: list[tuple[str, str]]) -> dict[tuple[str, str], bytes]:
    """Each version of a file is read once."""
    cache = DigestCache(store)
    known = _digests.get(store) or cache.load()
    if missing := [file for file in files if file not in known]:
        if len(missing) >= MIN_IMAGES_ANNOUNCED:
            _log.info("Reading %d images, so that a run can tell whether they change. This is done once", len(missing))
        with ThreadPoolExecutor() as pool:
            digests = pool.map(lambda file: hashlib.sha256(store.read(file[0])).digest()[:16], missing)
            known |= zip(missing, digests, strict=True)
        cache.save({file: known[file] for file in files})
    _digests[store] = known
    return known
