"""A model behind Ray Serve, on loopback."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import ray
from fastapi import FastAPI
from ray import serve

from data_connectors.storage import Store
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.cluster.session import session
from roadsight.errors import RoadsightError
from roadsight.inference.card import read_model

_HOST = "127.0.0.1"
_MOST_CPUS = 8
_MOST_WAITING_REQUESTS = 256


@contextmanager
def serving(model: Store, port: int = 0, blocks: BlockFile = NO_BLOCKS) -> Iterator[str]:
    """Serve `model` for the length of the block, and give its URL. Port 0 is any free one."""
    stored = read_model(model)
    blocks.select(stored.card.blueprint.spec.user_blocks)
    port = _free_port(port)
    with session("local"):
        resources = ray.cluster_resources()
        cpus = int(min(resources["CPU"], _MOST_CPUS))
        weights = ray.put(
            stored
        )  # so that a replica which restarts serves the same model, whatever the folder now holds

        def load_app() -> FastAPI:  # runs in the replica, which alone needs torch
            import torch

            from roadsight.cluster.http import create_app
            from roadsight.inference.predictor import Predictor

            _keep_replica_on_loopback()
            torch.set_num_threads(cpus)
            return create_app(Predictor.load(ray.get(weights), blocks))

        deployment = serve.deployment(
            name="detector",
            ray_actor_options={"num_cpus": cpus, "num_gpus": min(resources.get("GPU", 0), 1)},
            max_queued_requests=_MOST_WAITING_REQUESTS,
        )(serve.ingress(load_app)())
        quiet = {"log_level": "WARNING", "enable_access_log": False}
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        serve.start(http_options={"host": _HOST, "port": port}, logging_config=quiet)
        try:
            serve.run(deployment.bind(), name="roadsight", logging_config=quiet)
            yield f"http://{_HOST}:{port}/v1/models/default/detect"
        finally:
            serve.delete("roadsight")  # lets requests under way finish


def _keep_replica_on_loopback() -> None:
    """Serve opens a gRPC port for each replica on every interface, and has no setting for it."""
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    replica.add_port_to_grpc_server = lambda server, _: add_port_to_grpc_server(server, f"{_HOST}:0")  # type: ignore[attr-defined]


def _free_port(port: int) -> int:
    try:
        with socket.create_server((_HOST, port)) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        raise RoadsightError(
            f"cannot listen on port {port}: it is taken or not allowed; choose another --port"
        ) from error
