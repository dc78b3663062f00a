"""Where runs are written, and what trains them."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_connectors.storage import Address, Store, open_store
from roadsight.errors import RoadsightError

if TYPE_CHECKING:
    from roadsight.cluster.launcher import OnRay
    from roadsight.training.launch import Launcher, Resources

_log = logging.getLogger(__name__)


def open_output(out: Address) -> Store:
    from roadsight.training.publishing import require_replaceable_model

    store = lasting(open_store(out))
    require_replaceable_model(store)
    return store


def lasting(store: Store) -> Store:
    """A job sent with --working-dir runs in a copy that Ray deletes afterwards, results and all."""
    _, in_job_copy, inside = store.address.partition("/runtime_resources/working_dir_files/")
    if in_job_copy:
        store = open_store(Path.home() / "roadsight" / inside.partition("/")[2])
        _log.warning("Ray deletes this job's working directory, so the results go to %s", store.address)
    return store


def read_resources(**given: Any) -> Resources:
    from roadsight.documents import validate
    from roadsight.training.launch import Resources

    return validate(Resources, given, "resources")


@contextmanager
def launching(resources: Resources, use_ray: bool) -> Iterator[Launcher]:
    if use_ray:
        with launching_on_ray(resources) as launcher:
            yield launcher
    elif resources.workers > 1 or resources.address:
        raise RoadsightError("several workers, or an address, need Ray; leave out --no-ray")
    else:
        from roadsight.training.launch import InProcess

        yield InProcess(resources)


@contextmanager
def launching_on_ray(resources: Resources) -> Iterator[OnRay]:
    from roadsight.cluster.launcher import OnRay
    from roadsight.cluster.session import session

    with session(resources.address):
        yield OnRay(resources)
