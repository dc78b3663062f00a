"""Indexed labels on the local disk, good for as long as no file of the dataset and no reader has changed."""

import functools
import hashlib
import json
import logging
import tempfile
import zipfile
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from data_connectors.cache_folder import cache_folder
from data_connectors.dataset import Dataset
from data_connectors.formats.files import Files
from data_connectors.problems import Problems
from data_connectors.records import Columns
from data_connectors.storage import Store

MAX_BYTES = 4 << 30  # of all indexes together

_log = logging.getLogger("roadsight.data")


class _Entry:
    """One file in the cache: NumPy arrays, and a header in JSON."""

    def __init__(self, name: object, stamp: str) -> None:
        self._path, self._stamp = cache_folder() / "labels" / f"{_digest(repr(name))}.npz", stamp

    def load(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """The header and the arrays."""
        try:
            with self._path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                header = json.loads(stored["header"].item())
                if header.pop("stamp") != self._stamp:
                    return None
                arrays = dict(stored)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None  # absent or damaged: it is made again
        with suppress(OSError):
            self._path.touch()
        return header, arrays

    def save(self, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self._path.parent) as folder:
                draft = Path(folder, self._path.name)
                np.savez(draft, header=np.array(json.dumps(header | {"stamp": self._stamp}).encode()), **arrays)
                draft.replace(self._path)
        except OSError as error:
            _log.warning("The labels' index cannot be kept in %s: %s", self._path.parent, error.strerror)
        with suppress(OSError):  # another process may be tidying too
            self._drop_least_recent()

    def _drop_least_recent(self) -> None:
        others = {path: path.stat() for path in self._path.parent.glob("*.npz")}
        total = others.pop(self._path).st_size if self._path in others else 0
        for path in sorted(others, key=lambda path: -others[path].st_mtime_ns):
            total += others[path].st_size
            if total > MAX_BYTES:
                path.unlink()


class IndexCache:
    """One entry for each address and format."""

    def __init__(self, files: Files, format: str | None) -> None:
        self._store = files.store
        stamp = _digest(_code_version(), *sorted(map("\0".join, files.stamps.items())))
        self._entry = _Entry((files.store.address, files.description, format), stamp)

    def load(self) -> Dataset | None:
        if (stored := self._entry.load()) is None:
            return None
        header, arrays = stored
        columns = Columns(**{field.name: arrays[field.name] for field in fields(Columns)})
        problems = Problems(arrays["problems"], arrays["problem_starts"], *header.pop("problems"))
        classes = tuple(header.pop("classes"))
        return Dataset(store=self._store, classes=classes, columns=columns, problems=problems, **header)

    def save(self, dataset: Dataset) -> None:
        problems = dataset.problems
        header = {name: value for name, value in vars(dataset).items() if name not in ("store", "columns")}
        arrays = {"problems": problems.packed, "problem_starts": problems.starts, **vars(dataset.columns)}
        self._entry.save(header | {"problems": [problems.kinds, problems.fatal]}, arrays)


class _ImageCache:
    """Some bytes for each image, by key and version. It is apart from the index, so it outlasts edits of labels."""

    _entry: _Entry

    def load(self) -> dict[tuple[str, str], bytes]:
        header, _ = self._entry.load() or ({"images": []}, {})
        return {(key, version): bytes.fromhex(value) for key, version, value in header["images"]}

    def save(self, values: dict[tuple[str, str], bytes]) -> None:
        self._entry.save({"images": [(*file, value.hex()) for file, value in values.items()]}, {})


class SignatureCache(_ImageCache):
    def __init__(self, store: Store) -> None:
        self._entry = _Entry(store.address, _code_version())


class DigestCache(_ImageCache):
    def __init__(self, store: Store) -> None:
        self._entry = _Entry((store.address, "digests"), "sha256")


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogatepass")).hexdigest()[:32]


@functools.cache
def _code_version() -> str:
    """The package's own source, so that nobody has to remember to raise a number."""
    return _digest(*(source.read_text("utf-8") for source in sorted(Path(__file__).parent.rglob("*.py"))))
