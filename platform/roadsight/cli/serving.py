import signal
import sys
import threading
from typing import Annotated

from typer import Option

from data_connectors.storage import open_store
from roadsight.api.inputs import read_blocks
from roadsight.cli import options, registry


def serve(
    model: options.Model,
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1; 0 is any free one.")] = 8000,
    blocks: options.Blocks = None,
) -> None:
    """Answer POST /v1/models/default/detect with Ray Serve, until interrupted."""
    from roadsight.cluster.serving import serving

    with serving(open_store(model), port, read_blocks(blocks)) as url:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        print(f"Serving. Try: curl --data-binary @IMAGE {url}", flush=True)
        threading.Event().wait()


COMMANDS = (serve, *registry.COMMANDS)
