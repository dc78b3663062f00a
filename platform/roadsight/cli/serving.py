import logging
import signal
import sys
import time
from typing import Annotated

from typer import Argument, Option

from roadsight.access import LOOPBACK, TOKEN_VARIABLE, read_token
from roadsight.api import serving as api
from roadsight.cli import options
from roadsight.cli.registry import COMMANDS as REGISTRY_COMMANDS
from roadsight.cli.registry import Registry
from roadsight.registry.names import DEFAULT_NAME

_REPORT_SECONDS = 2

_log = logging.getLogger(__name__)


def serve(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help="Serve this model alone, as 'default', and not the registry.")
    ] = None,
    registry: Registry = None,
    host: Annotated[str, Option(help=f"Any address but loopback needs ${TOKEN_VARIABLE}.")] = LOOPBACK,
    port: Annotated[int, Option(min=0, max=65535, help="0 is any free one.")] = 8000,
    backend: Annotated[str | None, Option(help="auto (the default), torch or openvino.")] = None,
    cpus: Annotated[int | None, Option(help="Cores for each replica; by default up to 4.")] = None,
    gpus: Annotated[float | None, Option(help="A replica's fraction of a GPU; by default 1 if there is any.")] = None,
    min_replicas: Annotated[int | None, Option(help="1 by default.")] = None,
    max_replicas: Annotated[int | None, Option(help="By default as many as fit.")] = None,
    max_requests: Annotated[int | None, Option(help="Under way at once, 64 by default. More get a 503.")] = None,
    max_models: Annotated[int | None, Option(help="In memory at once, 16 by default.")] = None,
    blocks: options.Blocks = None,
) -> None:
    """Answer POST /v1/models/NAME/detect with Ray Serve until interrupted, and follow the registry's promotions."""
    sizes = options.given(cpus=cpus, gpus=gpus, min_replicas=min_replicas, max_replicas=max_replicas)
    settings = options.given(backend=backend, max_requests=max_requests, max_models=max_models)
    with api.serve(model, registry=registry, host=host, port=port, blocks=blocks, **sizes, **settings) as server:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        if not (names := [served.name for served in server.models()]):
            _log.warning("The registry holds no model yet; `roadsight promote` adds one")
        header = f' -H "Authorization: Bearer ${TOKEN_VARIABLE}"' if read_token() else ""
        url = server.detect_url(next(iter(names), DEFAULT_NAME))
        print(f"Serving. Try: curl{header} --data-binary @IMAGE {url}", flush=True)
        _report_changes(server)


def _report_changes(server: api.Server) -> None:
    reported: dict[str, str] = {}
    while True:
        for served in server.models():
            answering = served.version and f"{served.name} answers with version {served.version}, on {served.backend}"
            line = "; ".join(part for part in (answering, served.fault) if part)
            if line and reported.get(served.name) != line:
                _log.info("%s", line)
            reported[served.name] = line
        time.sleep(_REPORT_SECONDS)


COMMANDS = (serve, *REGISTRY_COMMANDS)
