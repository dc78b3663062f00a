import signal
import sys
import threading
from typing import Annotated

from typer import Option

from roadsight import access
from roadsight.cli.registry import Registry


def dashboard(
    runs: Annotated[str, Option(metavar="DIR", help="The run store: all work below it is shown.")] = "runs",
    registry: Registry = None,
    host: Annotated[str, Option(help=f"Any address but loopback needs ${access.TOKEN_VARIABLE}.")] = access.LOOPBACK,
    port: Annotated[int, Option(min=0, max=65535, help="0 is any free one.")] = 8080,
    address: Annotated[
        str | None, Option(metavar="RAY", help="A Ray cluster to join: its dashboard's URL, HOST:PORT or auto.")
    ] = None,
    ray: Annotated[bool, Option(help="Without Ray, work can be watched but not started.")] = True,
) -> None:
    """Start sweeps and ablations in a browser, watch them, and promote and try the winner."""
    token = access.read_token()
    with access.listen(host, port, token) as listener:
        from roadsight.dashboard.app import open_dashboard

        with open_dashboard(listener, token, runs, registry, address, use_ray=ray):
            signal.signal(signal.SIGTERM, lambda *_: sys.exit())
            print(f"The dashboard is at {access.url_of(listener)}", flush=True)
            threading.Event().wait()
