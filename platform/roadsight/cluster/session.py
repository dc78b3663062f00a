"""Join a Ray cluster, or start a private one on loopback."""

import logging
import os
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import psutil
import ray
from ray._private import parameter, ray_constants, services, state, worker
from ray.exceptions import AuthenticationError

from roadsight.errors import RoadsightError

_PRIVATE_CLUSTER_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_worker_niceness": "0",  # by default they get a thirtieth of a core that another program wants
    ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # Ray's switch for one machine: it then listens on loopback
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
# Jobs, their logs, and resources. UsageStatsHead is left out: it is the module that asks cloud metadata addresses.
_DASHBOARD_MODULES = "JobHead,NodeHead,ReportHead,StateHead,TaskEventsHead"
# Without Ray's dashboard nobody reads what these collect, and collecting it interrupts training.
_NO_MONITORS = {"include_log_monitor": False, "no_monitor": True}
_NO_REPORTS = {
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
}
_CONNECT_SECONDS = 5

_notices = logging.getLogger(__name__)


@contextmanager
def session(address: str | None = None, *, takes_jobs: bool = False) -> Iterator[None]:
    """Use the program's own connection if it has one, else `address`, else `RAY_ADDRESS`, else a new cluster.

    A new cluster has Ray's dashboard and its Jobs API only if it `takes_jobs`.
    """
    if ray.is_initialized():
        yield
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    _notices.disabled = False
    # Ray would print its notices, as of a lost worker, to standard output, and so into a command's JSON.
    with mock.patch.object(worker, "print_to_stdstream", _log_notice):
        try:
            if address == "local":
                _start_private_cluster(takes_jobs)
            else:
                _join(address)
            yield
        finally:
            workers = _own_workers()
            ray.shutdown()
            for process in workers:  # one can deadlock as it exits, and would keep its memory for good
                with suppress(psutil.NoSuchProcess):
                    process.kill()


def expect_losses() -> None:
    """For the rest of the session, keep Ray from reporting the workers that are ended on purpose."""
    _notices.disabled = True


def _log_notice(notice: Mapping[str, Any], ignore_prefix: bool) -> None:
    _notices.warning("Ray: %s", " ".join(notice["lines"]))


def set_defaults(environment: Mapping[str, str]) -> None:
    """For settings that Ray reads while other threads run, so that they cannot safely be set for a while only."""
    for name, value in environment.items():
        os.environ.setdefault(name, value)


def capacity(resource: str) -> float:
    """The most of a resource that the cluster has, or that its autoscaler may add up to."""
    limits = state.state.get_max_resources_from_cluster_config() or {}
    return max(limits.get(resource, 0), ray.cluster_resources().get(resource, 0))


def _start_private_cluster(takes_jobs: bool) -> None:
    environment = dict(_PRIVATE_CLUSTER_ENVIRONMENT)
    # Jobs go through a port that is otherwise the same for every cluster on the machine.
    parameters: dict[str, Any] = {"dashboard_agent_listen_port": 0}
    if takes_jobs:
        dashboard = _quiet_dashboard()
    else:
        # Even with the dashboard and usage statistics off, this process asks cloud metadata addresses where it runs.
        dashboard = mock.patch.object(services, "start_api_server", return_value=(None, None))
        environment |= _NO_REPORTS
        parameters |= _NO_MONITORS
    with (
        dashboard,
        mock.patch.dict(os.environ, environment),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        mock.patch.object(parameter, "RayParams", partial(parameter.RayParams, **parameters)),
    ):
        ray.init("local", include_dashboard=takes_jobs, log_to_driver=False, logging_level=logging.ERROR)


def _own_workers() -> list[psutil.Process]:
    """What the raylet of a private cluster has started. A cluster that was joined has none of ours."""
    node: Any = worker._global_node
    if node and (raylets := node.all_processes.get(ray_constants.PROCESS_TYPE_RAYLET)):
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(raylets[0].process.pid).children()
    return []


def _quiet_dashboard() -> AbstractContextManager[object]:
    start = services.start_ray_process

    def start_chosen_modules(command: list[str], process_type: str, **options: Any) -> Any:
        if process_type == ray_constants.PROCESS_TYPE_DASHBOARD:
            command = [*command, f"--modules-to-load={_DASHBOARD_MODULES}"]
        return start(command, process_type, **options)

    return mock.patch.object(services, "start_ray_process", start_chosen_modules)


def _join(address: str) -> None:
    if "://" in address:
        raise RoadsightError(f"'{address}': give the head's HOST:PORT or 'auto'; from elsewhere use `ray job submit`")
    try:
        if address != "auto":  # Ray itself would keep trying for many minutes
            head = urlsplit(f"//{address}")
            if head.hostname is None or head.port is None:
                raise ValueError("expected HOST:PORT or 'auto'")
            socket.create_connection((head.hostname, head.port), _CONNECT_SECONDS).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, AuthenticationError) as error:
        raise RoadsightError(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from error
