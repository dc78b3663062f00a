"""Local folders and S3 prefixes behind one interface."""

import os
from collections.abc import Iterator
from pathlib import Path

from data_connectors.errors import LabelError, StorageError
from data_connectors.storage.base import Store
from data_connectors.storage.local import LocalStore

Address = str | os.PathLike[str]

__all__ = ["Address", "LocalStore", "Store", "numbered_lines", "open_file", "open_store", "read_file", "text_lines"]


def open_store(address: Address) -> Store:
    """Open a local folder or an s3:// prefix."""
    text = os.fspath(address)
    if text.startswith("s3://"):
        from data_connectors.storage.s3 import S3Store  # boto3 is slow to import

        return S3Store(text)
    if "://" in text or not text:
        raise StorageError(f"'{text}' is neither a local path nor an s3:// address")
    return LocalStore(text)


def open_file(address: Address) -> tuple[Store, str]:
    """The store that holds a file, and the file's key in it."""
    text = os.fspath(address)
    if "://" in text:
        folder, _, name = text.rpartition("/")
        return open_store(folder), name
    return open_store(Path(text).parent), Path(text).name


def read_file(address: Address) -> bytes:
    """Read a whole file, local or on S3."""
    store, key = open_file(address)
    return store.read(key)


def text_lines(store: Store, key: str) -> Iterator[tuple[str, str]]:
    """Each line that is not blank, after its place as `file:line`."""
    return ((f"{key}:{number}", line) for number, line in numbered_lines(store.read(key), key))


def numbered_lines(content: bytes, key: str) -> list[tuple[int, str]]:
    """Split UTF-8 text into stripped lines, numbered from 1. Blank lines are left out."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise LabelError("not UTF-8 text; save it as UTF-8", key) from error
    return [(number, line) for number, line in enumerate(map(str.strip, text.splitlines()), 1) if line]
