"""Mark a dataset while it is written, so that a part never passes for the whole."""

from collections.abc import Iterator
from contextlib import contextmanager

from data_connectors.errors import DataError
from data_connectors.paths import folder_of
from data_connectors.storage import LocalStore, Store

MARKER = "roadsight-unfinished.txt"


@contextmanager
def unfinished(store: Store, job: str) -> Iterator[None]:
    """Mark a folder as unfinished for the length of the block.

    `job` names what is written. Only the same job may go on where one was stopped, as it writes the same files.
    """
    content = f"roadsight has not finished writing this dataset. Run the same command again.\n{job}\n".encode()
    is_resumed = store.exists(MARKER)
    if is_resumed and store.read(MARKER) != content:
        raise DataError(
            f"{store.address} holds part of another dataset, or one with other options; use an empty folder"
        )
    store.write(MARKER, content)
    yield
    if is_resumed and isinstance(store, LocalStore):
        for folder in set(map(folder_of, store.versions())):
            store.child(folder).discard_drafts()
    store.delete(MARKER)
