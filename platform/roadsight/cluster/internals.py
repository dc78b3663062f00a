"""All that we use of Ray's private parts, each with its reason. They hold Ray to one minor version."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray._private import ray_constants, state, worker
from ray.core.generated.gcs_pb2 import PlacementGroupTableData  # type: ignore[attr-defined]
from ray.util.placement_group import PlacementGroup

# The state API has these only where Ray's dashboard runs, and an autoscaler's limits not at all.
free_resources_by_node = state.available_resources_per_node
autoscaler_limits = state.state.get_max_resources_from_cluster_config
dashboard_url = worker.get_dashboard_url


@contextmanager
def _patched(module: object, name: str, value: object) -> Iterator[None]:
    original = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, original)


def notices_sent_to(receive: Callable[[str], None]) -> Any:
    """Ray prints its notices, as of a lost worker, to standard output, and so into a command's JSON."""
    return _patched(worker, "print_to_stdstream", lambda notice, ignore_prefix: receive(" ".join(notice["lines"])))


def loopback_kept() -> Any:
    """`ray.init` turns 127.0.0.1 into the machine's outer address. The switch for that is read only on import."""
    return _patched(ray_constants, "ENABLE_RAY_CLUSTER", False)


def release_dead_trainers() -> None:
    """A killed trainer keeps its workers' CPUs until the job ends. Ray frees them only where its dashboard runs."""
    job = ray.get_runtime_context().get_job_id()
    for row in state.state._connect_and_get_accessor().get_placement_group_table():
        group = PlacementGroupTableData.FromString(row)
        is_held = group.creator_job_id.hex() == job and group.state != group.REMOVED and not group.is_detached
        if is_held and state.actors(group.creator_actor_id.hex()).get("State") == "DEAD":
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


def original_error(error: BaseException) -> BaseException:
    """Ray Train wraps what a worker raised or died of, and shows only its traceback as text."""
    return getattr(error, "_base_exc", None) or getattr(error, "health_check_failure", error)


def limit_requests(client: Any, seconds: float) -> None:
    """The Jobs client has no timeout, and would wait for ever on a head that hangs."""
    request = client._do_request
    client._do_request = lambda *arguments, **options: request(*arguments, **{"timeout": seconds, **options})


def forget_serve_controller() -> None:
    """Serve would look for it in the next cluster. `serve.shutdown` would end the user's applications too."""
    from ray.serve.context import _disconnect

    _disconnect()


def keep_replica_on_its_node_address() -> None:
    """Serve opens a gRPC port for each replica on every interface, and has no setting for it."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    host = ray.util.get_node_ip_address()
    address = f"[{host}]:0" if ":" in host else f"{host}:0"
    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, address)  # type: ignore[attr-defined]
