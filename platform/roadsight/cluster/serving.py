"""The registry's models on Ray Serve: a gateway in front of a pool of replicas that grows with the load.

`serving` runs the gateway in the caller's process. That spares each request Serve's proxy, which would also answer
its own routes without a token. `build` makes it a deployment, for a Serve config on a cluster.
"""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import ray
from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from data_connectors.storage import read_file
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.access import read_token
from roadsight.cluster.internals import forget_serve_controller, keep_replica_on_its_node_address
from roadsight.cluster.replica import Detector
from roadsight.cluster.session import session
from roadsight.documents import validate
from roadsight.registry.catalog import Registry
from roadsight.serving.gateway import create_app
from roadsight.serving.messages import Answer, DetectRequest, ErrorResponse, ServedModel
from roadsight.serving.running import running
from roadsight.serving.settings import ServeSettings

_SPARE_REQUESTS = 64  # so that status requests and refusals never queue behind detections
MAX_CONNECTIONS = 4096  # the gateway itself refuses what it has no room for
_QUIET = {"log_level": "WARNING", "enable_access_log": False}


@contextmanager
def serving(settings: ServeSettings, blocks: BlockFile, listener: socket.socket, token: str | None) -> Iterator[Pool]:
    """Answer on `listener` for the length of the block, from a private cluster unless Ray is connected already."""
    with session("local"), ExitStack() as stack:
        settings, name = settings.fitted(ray.cluster_resources()), f"roadsight-{listener.getsockname()[1]}"
        logging.getLogger("ray.serve").setLevel(logging.WARNING)
        serve.start(proxy_location="Disabled", logging_config=_QUIET)
        stack.callback(forget_serve_controller)
        stack.callback(serve.delete, name)
        detector = serve.run(_pool(settings, blocks), name=name, route_prefix=None, logging_config=_QUIET)
        pool = Pool(detector)
        stack.callback(detector.shutdown)  # or its router outlives the cluster, and has Ray start another
        stack.enter_context(running(create_app(pool, settings.max_requests, token), listener))
        yield pool


def build(arguments: dict[str, Any]) -> serve.Application:
    """The `import_path` of a Serve config."""
    settings = validate(ServeSettings, {"cpus": 2, "gpus": 0, "max_replicas": 4, **arguments}, "the application's args")
    settings = settings.model_copy(update={"registry": Registry(settings.registry).store.address})
    blocks = BlockFile(settings.blocks, read_file(settings.blocks)) if settings.blocks else NO_BLOCKS
    gateway = serve.deployment(
        name="gateway",
        ray_actor_options={"num_cpus": 0},
        max_ongoing_requests=MAX_CONNECTIONS,
        max_queued_requests=settings.max_requests,
        backpressure_config={"retry_after_s": 1},
    )(serve.ingress()(Gateway))
    return gateway.bind(_pool(settings, blocks), settings.max_requests)


class Gateway:
    def __init__(self, detector: DeploymentHandle[Any], max_requests: int) -> None:
        keep_replica_on_its_node_address()
        self._app = create_app(Pool(detector), max_requests, read_token())

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app


class Pool:
    """The replicas, as the gateway sees them."""

    def __init__(self, detector: DeploymentHandle[Any]) -> None:
        self._detect, self._models = detector.detect, detector.models

    async def detect(self, job: DetectRequest) -> Answer | ErrorResponse:
        return await _result(self._detect.remote(job))

    async def models(self) -> list[ServedModel] | ErrorResponse:
        return await _result(self._models.remote())


async def _result(response: Any) -> Any:
    try:
        return await response
    except asyncio.CancelledError:
        response.cancel()  # or it would wait on, with its image, for as long as there is no replica
        raise
    except (RayError, RayServeException) as error:
        # Not sent again: the request may be what brought its replica down.
        return ErrorResponse(503, f"a replica failed with {type(error).__name__}, and is being replaced")


def _pool(settings: ServeSettings, blocks: BlockFile) -> serve.Application:
    deployment = serve.deployment(
        name="detector",
        ray_actor_options={"num_cpus": settings.cpus, "num_gpus": settings.gpus},
        max_ongoing_requests=settings.max_requests + _SPARE_REQUESTS,
        autoscaling_config={
            "min_replicas": settings.min_replicas,
            "max_replicas": settings.max_replicas,
            "target_ongoing_requests": 4,
            "look_back_period_s": 11,
            "upscale_delay_s": 3,
            "downscale_delay_s": 300,
        },
        health_check_period_s=1,
        graceful_shutdown_wait_loop_s=0.2,
    )(Detector)
    return deployment.bind(settings, blocks)
