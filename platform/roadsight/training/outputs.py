"""The files at the top of a DIR. It may be the user's own folder, so only what roadsight wrote is replaced."""

import hashlib
from collections.abc import Iterable

from data_connectors.storage import Store
from roadsight.documents import Stored
from roadsight.errors import RoadsightError


class Written(Stored):
    FILE = ".roadsight-files.json"

    sha256: dict[str, tuple[str, ...]]  # by file: of its last content, and of the one before in case of a kill


def require_own(out: Store, keys: Iterable[str]) -> None:
    """Refuse if one of these files is there, and is not as roadsight wrote it."""
    written = _written(out)
    for key in keys:
        _own_digests(out, key, written)


def require_own_record(out: Store, kind: type[Stored]) -> None:
    """The same for a file that is recognised by its content."""
    try:
        kind.find(out)
    except RoadsightError as error:
        raise RoadsightError(f"{error}. It will not be replaced; move it, or use another --out") from error


def write_own(out: Store, key: str, content: bytes) -> None:
    written = _written(out)
    Written(sha256=written | {key: (*_own_digests(out, key, written), _digest(content))}).save(out)
    out.write(key, content)


def delete_own(out: Store, key: str) -> None:
    """Any other file of this name stays."""
    if out.exists(key) and _digest(out.read(key)) in _written(out).get(key, ()):
        out.delete(key)


def adopt(out: Store, keys: Iterable[str]) -> None:
    """Begin the record with those of these files that are there."""
    Written(sha256={key: (_digest(out.read(key)),) for key in keys if out.exists(key)}).save(out)


def _own_digests(out: Store, key: str, written: dict[str, tuple[str, ...]]) -> tuple[str, ...]:
    """The file's digest, or none if it is absent."""
    if not out.exists(key):
        return ()
    if (digest := _digest(out.read(key))) not in written.get(key, ()):
        cause = "has been changed since roadsight wrote it" if key in written else "was not written by roadsight"
        raise RoadsightError(f"{out.locate(key)} {cause}, so it will not be replaced; move it, or use another --out")
    return (digest,)


def _written(out: Store) -> dict[str, tuple[str, ...]]:
    record = Written.find(out)
    return record.sha256 if record else {}


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
