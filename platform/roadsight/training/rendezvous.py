"""Make a run's process group. PyTorch's own rendezvous would listen on every interface."""

import socket
from collections.abc import Callable
from datetime import timedelta

from torch.distributed import TCPStore, init_process_group  # type: ignore[attr-defined]

from roadsight.training.worker import Worker

_TIMEOUT = timedelta(hours=4)  # the other workers wait this long while the first one scores

Endpoint = tuple[str, int]


def join_process_group(worker: Worker, host: str, broadcast: Callable[[Endpoint], Endpoint]) -> None:
    """The first worker listens on its `host` alone. `broadcast` gives every worker the first one's value."""
    port, listener = 0, None
    if worker.leads:
        server = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        port, listener = server.getsockname()[1], server.detach()
    host, port = broadcast((host, port))
    store = TCPStore(host, port, worker.count, worker.leads, _TIMEOUT, master_listen_fd=listener)
    backend = "nccl" if worker.device.type == "cuda" else "gloo"
    init_process_group(backend, store=store, rank=worker.rank, world_size=worker.count, timeout=_TIMEOUT)
