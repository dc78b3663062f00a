"""Servers in processes of their own, and images to send them.

Run as a script, this is the baseline: the plain network behind a FastAPI handler, in both of the usual forms.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import psutil

from data_connectors.reader import open_dataset

_IMAGES = 50


class Server(NamedTuple):
    url: str
    process: psutil.Process


def val_images(data: str) -> list[bytes]:
    dataset = open_dataset(data)
    records = list(dataset.split("val"))
    return [dataset.store.read(record.key) for record in records[:: max(len(records) // _IMAGES, 1)]]


@contextmanager
def started(*arguments: str) -> Iterator[Server]:
    """A Python program whose first line ends in its URL."""
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process.stdout.readline().split()[-1], psutil.Process(process.pid))
        finally:
            process.terminate()


def roadsight_server(model: str, *options: str):
    return started("-m", "roadsight", "serve", model, "--port", "0", *options)


def plain_server(model: str):
    return started(__file__, model)


def _serve_plainly(model: str) -> None:
    import uvicorn
    from fastapi import Body, FastAPI
    from plain import plain_detector

    from roadsight.access import LOOPBACK, listen, url_of

    app, detect = FastAPI(), plain_detector(model)

    @app.post("/async")
    async def one_at_a_time(image: bytes = Body()) -> list[list[float]]:
        return detect(image)

    @app.post("/def")
    def in_threads(image: bytes = Body()) -> list[list[float]]:
        return detect(image)

    listener = listen(LOOPBACK, 0, None)
    print(url_of(listener), flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=90)).run([listener])


if __name__ == "__main__":
    _serve_plainly(sys.argv[1])
