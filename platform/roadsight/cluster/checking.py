"""Decode a large dataset's images on Ray Data."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow

from data_connectors.check import Inspection, inspect_image
from data_connectors.errors import StorageError
from data_connectors.records import text
from data_connectors.storage import Store
from roadsight.cluster.listing import listing, unseen
from roadsight.cluster.session import capacity, session

MAX_IMAGES_PER_TASK = 500


def inspect_on_ray(store: Store, keys: Sequence[str], address: str | None = None) -> list[Inspection]:
    with session(address):
        images = listing(keys, tasks=max(len(keys) // MAX_IMAGES_PER_TASK, int(capacity("CPU")), 1))
        results: Any = images.map_batches(partial(_inspect, store), batch_size=None, batch_format="pyarrow")
        found = {}
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            for row in batch.to_pylist():
                if row["unreachable"]:
                    raise unseen(store, row["unreachable"])
                found[text(row["key"])] = Inspection(row["fault"], row["signature"])
    return [found[key] for key in keys]


def _inspect(store: Store, batch: Any) -> Any:
    """A storage error travels as a value: raised, it would reach the user inside Ray's tracebacks."""
    keys = batch["key"].to_pylist()
    try:
        inspections = store.map(lambda key: inspect_image(store, text(key)), keys)
        rows = [{"key": key, **found._asdict()} for key, found in zip(keys, inspections, strict=True)]
    except StorageError as error:
        rows = [{"unreachable": str(error)}]
    types = {"key": "binary", "fault": "string", "signature": "binary", "unreachable": "string"}
    return pyarrow.Table.from_pylist(rows, pyarrow.schema(types))
