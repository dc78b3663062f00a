from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Store(ABC):
    """Files below one folder or S3 prefix. Keys are relative and use forward slashes."""

    address: str

    @abstractmethod
    def __init__(self, address: str) -> None: ...

    @abstractmethod
    def versions(self) -> dict[str, str]:
        """Every key that is not hidden, with a text that changes when its file does."""

    @abstractmethod
    def read(self, key: str, first_bytes: int | None = None) -> bytes: ...

    @abstractmethod
    def write(self, key: str, content: bytes) -> None:
        """Replace the file in one step: a reader sees the old content or the new, never a part."""

    @abstractmethod
    def exists(self, key: str) -> bool: ...

    @abstractmethod
    def delete(self, key: str) -> None: ...

    def map(self, read: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Apply a function that reads from this store, concurrently where that hides latency."""
        return [read(item) for item in items]

    def locate(self, key: str) -> str:
        return f"{self.address.rstrip('/')}/{key}"

    def child(self, key: str) -> Self:
        return type(self)(self.locate(key))


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"
