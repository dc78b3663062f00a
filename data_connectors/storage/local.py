import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_connectors.errors import MissingFileError, StorageError
from data_connectors.storage.base import Store, is_hidden


class LocalStore(Store):
    cheap_bytes = 4096

    def __init__(self, address: str) -> None:
        # Absolute, because a Ray worker's working directory is not its caller's.
        self.root = Path(address).expanduser().resolve()
        self.address = str(self.root)

    def versions(self) -> dict[str, str]:
        return {key: stamp.partition(" ")[0] for key, stamp in self.stamps().items()}

    def stamps(self) -> dict[str, str]:
        stamps: dict[str, str] = {}
        with explained("list", self.root):
            _walk(self.root, "", frozenset({self.root}), stamps)
        return stamps

    def read(self, key: str, first_bytes: int | None = None) -> bytes:
        path = self._path(key)
        with explained("read", path), path.open("rb") as file:
            return file.read(first_bytes)

    def read_end(self, key: str, last_bytes: int) -> bytes:
        path = self._path(key)
        with explained("read", path), path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - last_bytes, 0))
            return file.read()

    @contextmanager
    def on_disk(self, key: str) -> Iterator[Path]:
        self.read(key, first_bytes=1)  # names the cause if it cannot be read
        yield self._path(key)

    def write(self, key: str, content: bytes) -> None:
        self._publish(key, content, os.replace)

    def create(self, key: str, content: bytes) -> None:
        self._publish(key, content, _link_if_absent)

    def _publish(self, key: str, content: bytes, move: Callable[[Path, Path], None]) -> None:
        with self.drafted(key, move) as draft:
            draft.write_bytes(content)

    @contextmanager
    def drafted(self, key: str, move: Callable[[Path, Path], None] = os.replace) -> Iterator[Path]:
        path = self._path(key)
        draft = path.with_name(f".{uuid.uuid4().hex}.draft{path.suffix[:16]}")
        with explained("write", path):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.touch()  # fails now, if it is going to
                yield draft
                if draft.exists():
                    with draft.open("rb") as file:
                        os.fsync(file.fileno())
                    move(draft, path)
            finally:
                draft.unlink(missing_ok=True)

    def exists(self, key: str) -> bool:
        with explained("read", self.root / key):
            return self._path(key).is_file()

    def delete(self, key: str) -> None:
        with explained("delete", self.root / key):
            self._path(key).unlink(missing_ok=True)

    def discard_drafts(self) -> None:
        for draft in self.root.glob(".*.draft*"):
            self.delete(draft.name)

    def _path(self, key: str) -> Path:
        if key.startswith("/") or ".." in key.split("/"):
            raise StorageError(f"'{key}' leads outside {self.address}")
        return self.root / key


def _link_if_absent(draft: Path, path: Path) -> None:
    with suppress(FileExistsError):
        path.hardlink_to(draft)


def _walk(folder: Path, prefix: str, ancestors: frozenset[Path], stamps: dict[str, str]) -> None:
    subfolders = []
    handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # spares each stat the walk down the whole path
    try:
        with os.scandir(handle) as entries:
            for entry in entries:
                if is_hidden(entry.name):
                    continue
                if entry.is_file():
                    status = entry.stat()
                    # Archives and copies can set mtime back; nothing sets ctime back.
                    stamps[prefix + entry.name] = f"{status.st_size}-{status.st_mtime_ns} {status.st_ctime_ns}"
                elif entry.is_dir():
                    subfolders.append(entry.name)
    finally:
        os.close(handle)
    for name in subfolders:
        # Datasets often link to their images, so links are followed unless they lead in a circle.
        if (target := (folder / name).resolve()) not in ancestors:
            _walk(target, f"{prefix}{name}/", ancestors | {target}, stamps)


@contextmanager
def explained(action: str, path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a storage error that names the action and the path."""
    try:
        yield
    except FileNotFoundError as error:
        raise MissingFileError(f"{path} does not exist") from error
    except OSError as error:
        raise StorageError(f"cannot {action} {path}: {error.strerror}") from error
