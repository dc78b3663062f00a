"""Open a dataset."""

import os
from dataclasses import replace
from pathlib import Path

from data_connectors.dataset import Dataset
from data_connectors.errors import DataError, MissingFileError
from data_connectors.formats import FORMATS, recognise
from data_connectors.formats.files import DESCRIPTION_SUFFIXES, Files
from data_connectors.index_cache import IndexCache
from data_connectors.indexing import build_index
from data_connectors.paths import file_name, folder_of
from data_connectors.storage import Address, open_file, open_store
from data_connectors.unfinished import MARKER


def open_dataset(address: Address, format: str | None = None) -> Dataset:
    """A dataset to train or score on, from a folder, an S3 prefix, or a file in either that describes it."""
    dataset = read_labels(address, format)
    require_sound_labels(dataset)
    if not dataset.has_images:
        raise DataError(f"{dataset.store.address} holds labels but no images, such as {dataset.records[0].key}")
    return dataset


def read_labels(address: Address, format: str | None = None) -> Dataset:
    """Whatever can be read. What cannot is among its problems, fatal or not."""
    if format is not None and format not in FORMATS:
        raise DataError(f"unknown format '{format}'. Known: {', '.join(FORMATS)}")
    files = _list_files(address)
    if markers := files.ending(MARKER):
        folder = files.store.locate(folder_of(markers[0]))
        raise DataError(f"{folder} is only part of a dataset: the command that wrote it was stopped. Run that again")
    cache = IndexCache(files, format)
    if (dataset := cache.load()) is None:
        dataset = replace(build_index(files, format or recognise(files)), description=files.description)
        cache.save(dataset)
    return dataset


def require_sound_labels(dataset: Dataset) -> None:
    """Refuse a dataset that has a fatal problem, and name the first."""
    if faults := dataset.problems.fatal:
        first = dataset.problems[0]
        others = f" (and {faults - 1} more, which `roadsight data check` lists)" if faults > 1 else ""
        raise DataError(f"{first.where}: {first.detail}{others}")


def _list_files(address: Address) -> Files:
    if not os.fspath(address).lower().endswith(DESCRIPTION_SUFFIXES) or Path(address).is_dir():
        return Files(open_store(address))
    store, key = open_file(address)
    if "annotations" in file_name(store.address).lower():  # the images lie beside such a folder, not in it
        store, folder = open_file(store.address)
        key = f"{folder}/{key}"
    files = Files(store, key)
    if key not in files.stamps:
        raise MissingFileError(f"{store.locate(key)} does not exist")
    return files
