"""A store's keys as a Ray Data dataset."""

import logging
from collections.abc import Sequence

import pyarrow
import ray.data

from data_connectors.records import texts
from data_connectors.storage import Store
from roadsight.errors import RoadsightError


def listing(keys: Sequence[str], tasks: int) -> ray.data.Dataset:
    """One binary column, `key`, in a block for each task. Ray shows no progress of its own for it."""
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    table = pyarrow.table({"key": texts(keys).tolist()})
    return ray.data.from_arrow(table, override_num_blocks=min(tasks, len(keys)))


def unseen(store: Store, cause: str) -> RoadsightError:
    return RoadsightError(
        f"a worker cannot see {store.address} ({cause}). "
        "Every node needs the same folders, or s3:// addresses and credentials for them"
    )
