"""Open what a caller names."""

from __future__ import annotations

import logging
import os
from typing import TYPE_CHECKING

from data_connectors.storage import Address, read_file
from model_defs.user_blocks import NO_BLOCKS, BlockFile

if TYPE_CHECKING:
    from data_connectors.dataset import Dataset

_log = logging.getLogger(__name__)


def read_blocks(file: Address | None) -> BlockFile:
    """Read a user's file of blocks, if one is given. It is not run yet."""
    return BlockFile(os.fspath(file), read_file(file)) if file else NO_BLOCKS


def open_data(data: Address, format: str | None) -> Dataset:
    """Open a dataset, and log the kinds of problem that were found in it."""
    from data_connectors.reader import open_dataset

    dataset = open_dataset(data, format)
    if kinds := dataset.problems.kinds:
        counts = ", ".join(f"{kind} ({count})" for kind, count in kinds.items())
        _log.warning("Found in the data: %s. `roadsight data check` lists them", counts)
    return dataset
