import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from fastapi import FastAPI

_DRAIN_SECONDS = 30
_KEEP_ALIVE_SECONDS = 90  # longer than load balancers keep an idle connection


@contextmanager
def running(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    """Answer on a thread for the length of the block. Requests under way at its end are finished."""
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_config=None,
        access_log=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
