"""Join a Ray cluster, or start a private one."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import AuthenticationError

from roadsight.cluster import internals
from roadsight.cluster.head import private_cluster
from roadsight.errors import RoadsightError

_log = logging.getLogger(__name__)
_CONNECT_SECONDS = 5


@contextmanager
def session(address: str | None = None, *, takes_jobs: bool = False) -> Iterator[None]:
    """Use the program's own connection if it has one, else `address`, else `RAY_ADDRESS`, else a new cluster.

    A new cluster has Ray's dashboard and its Jobs API only if it `takes_jobs`.
    """
    if ray.is_initialized():
        yield
        return
    address, runtime_env = address or os.environ.get("RAY_ADDRESS") or "local", None
    with ExitStack() as stack:
        stack.enter_context(internals.notices_sent_to(lambda notice: _log.warning("Ray: %s", notice)))
        if address == "local":
            address, runtime_env = stack.enter_context(private_cluster(dashboard=takes_jobs)), own_home()
            stack.enter_context(internals.loopback_kept())
        stack.callback(ray.shutdown)
        _join(address, runtime_env)
        yield


def own_home() -> dict[str, Any]:
    """A runtime environment in which a private cluster's workers find the user's `~/.aws` and caches."""
    return {"env_vars": {"HOME": str(Path.home())}}


def capacity(resource: str) -> float:
    """The most of a resource that the cluster has, or that its autoscaler may add up to."""
    limits = internals.autoscaler_limits() or {}
    return max(limits.get(resource, 0), ray.cluster_resources().get(resource, 0))


@contextmanager
def fitting(defaults: Mapping[str, str]) -> Iterator[None]:
    """Around a fit by Train or Tune. They read settings from the environment, and leave their Ctrl-C handler set."""
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, handler)


def _join(address: str, runtime_env: dict[str, Any] | None) -> None:
    if "://" in address:
        raise RoadsightError(f"'{address}': give the head's HOST:PORT or 'auto'; from elsewhere use `ray job submit`")
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            head = urlsplit(f"//{address}")
            if head.hostname is None or head.port is None:
                raise ValueError("expected HOST:PORT or 'auto'")
            socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()
        ray.init(address, runtime_env=runtime_env, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, AuthenticationError) as error:
        raise RoadsightError(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from error
