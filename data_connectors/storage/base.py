from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Self

from data_connectors.errors import MissingFileError


class Store(ABC):
    """Files below one folder or S3 prefix. Keys are relative and use forward slashes."""

    address: str
    cheap_bytes = 65_536  # reading this much of a file costs hardly more than reading one byte

    @abstractmethod
    def __init__(self, address: str) -> None: ...

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """Every key that is not hidden, with a text that changes when its file does: its size, a dash, and more."""

    def stamps(self) -> dict[str, str]:
        """Each version, and after a space any sign of change that a faithful copy of the file would not share."""
        return self.versions()

    @abstractmethod
    def read(self, key: str, first_bytes: int | None = None) -> bytes: ...

    @abstractmethod
    def read_end(self, key: str, last_bytes: int) -> bytes: ...

    @abstractmethod
    def on_disk(self, key: str) -> AbstractContextManager[Path]:
        """The file as a local path, for one that may be too large for memory."""

    @abstractmethod
    def write(self, key: str, content: bytes) -> None:
        """Replace the file in one step: a reader sees the old content or the new, never a part."""

    @abstractmethod
    def create(self, key: str, content: bytes) -> None:
        """Write the file unless it exists. Of several writers at once, one wins; read the file to learn which."""

    @abstractmethod
    def drafted(self, key: str) -> AbstractContextManager[Path]:
        """A local path to write a large file at. It replaces the file in one step, if the block leaves one there."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def delete(self, key: str) -> None: ...

    def discard_drafts(self) -> None:  # noqa: B027
        """Remove what killed writers left at the top level. Nobody may be writing there."""

    def map[T, R](self, read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply a function that reads from this store, concurrently where that hides latency."""
        return [read(item) for item in items]

    def is_empty(self) -> bool:
        try:
            return not self.versions()
        except MissingFileError:
            return True

    def locate(self, key: str) -> str:
        return f"{self.address.rstrip('/')}/{key}"

    def child(self, key: str) -> Self:
        return type(self)(self.locate(key))


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that listings leave out."""
    return name.startswith(".") or name == "__MACOSX"
