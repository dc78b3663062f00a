"""Put models behind a URL."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from data_connectors.storage import Address
from roadsight import access
from roadsight.api.inputs import read_blocks
from roadsight.errors import RoadsightError
from roadsight.inference.shipped import model_store
from roadsight.registry.names import DEFAULT_NAME

if TYPE_CHECKING:
    from roadsight.serving.messages import Replicas, ServedModel

_STATUS_SECONDS = 10


@dataclass(frozen=True)
class Server:
    url: str
    _replicas: Replicas

    def detect_url(self, name: str = DEFAULT_NAME) -> str:
        return f"{self.url}/v1/models/{name}/detect"

    def models(self) -> list[ServedModel]:
        """What is being served; nothing while a replica that failed is replaced."""
        import asyncio
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(1) as thread:  # the caller's own may have an event loop, as a notebook's does
            asking = thread.submit(asyncio.run, asyncio.wait_for(self._replicas.models(), _STATUS_SECONDS))
        with suppress(TimeoutError):
            if isinstance(served := asking.result(), list):
                return served
        return []


@contextmanager
def serve(
    model: Address | None = None,
    *,
    registry: Address | None = None,
    host: str = access.LOOPBACK,
    port: int = 0,
    blocks: Address | None = None,
    **settings: Any,
) -> Iterator[Server]:
    """Serve one model or a registry over HTTP, for the length of a `with` block.

    Args:
        model: A model's folder, served under the name "default". Without it the registry is served.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
        host: The address to listen on. Any but loopback needs $ROADSIGHT_TOKEN.
        port: 0 takes any free one; the server's `url` has it.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
        **settings: Those of `ServeSettings`, such as `backend` and `max_replicas`.
    """
    from roadsight.documents import validate
    from roadsight.registry.catalog import Registry
    from roadsight.serving.settings import ServeSettings

    if model is not None and registry is not None:
        raise RoadsightError("serve either a MODEL or a registry; `roadsight promote` puts a model in one")
    token, own_blocks = access.read_token(), read_blocks(blocks)
    with ExitStack() as stack:
        listener = stack.enter_context(access.listen(host, port, token))
        if model is None:
            catalog = Registry(registry)
            catalog.models()  # names the cause if it cannot be read
        else:  # a copy, so that a replica which starts later serves the same model, whatever the folder then holds
            catalog = Registry(stack.enter_context(tempfile.TemporaryDirectory(prefix="roadsight-")))
            card = catalog.read(DEFAULT_NAME, catalog.promote(model_store(model), DEFAULT_NAME).version).card
            own_blocks.select(() if card.export else card.detector.spec.user_blocks)
        checked = validate(ServeSettings, {**settings, "registry": catalog.store.address}, "serve")

        from roadsight.cluster.serving import serving

        server = Server(access.url_of(listener), stack.enter_context(serving(checked, own_blocks, listener, token)))
        if model is not None and (faults := [served.fault for served in server.models() if served.fault]):
            raise RoadsightError(faults[0])
        yield server
