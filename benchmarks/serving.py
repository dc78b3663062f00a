"""python benchmarks/serving.py MODEL DATA: `roadsight serve` against the plain network behind a FastAPI handler.

Each client sends a val image as soon as its last one is answered. Clients and servers share the machine. Ratios are
to the faster form of the plain handler in each round.
"""

import argparse
import asyncio
import itertools
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack

import aiohttp
import numpy as np
from servers import plain_server, roadsight_server, val_images
from timing import median_and_range

JPEG = {"Content-Type": "image/jpeg"}
PLAIN = {"FastAPI, async def": "async", "FastAPI, def": "def"}


async def load(url: str, images: Sequence[bytes], clients: int, seconds: float) -> tuple[float, list[float]]:
    """Answers a second, and each one's latency."""
    latencies, bodies, started = [], itertools.cycle(images), time.perf_counter()

    async def client(session: aiohttp.ClientSession) -> None:
        while (sent := time.perf_counter()) < started + seconds:
            async with session.post(url, data=next(bodies), headers=JPEG) as answer:
                await answer.read()
            latencies.append(time.perf_counter() - sent)

    async with aiohttp.ClientSession(raise_for_status=True) as session:
        await asyncio.gather(*(client(session) for _ in range(clients)))
    return len(latencies) / (time.perf_counter() - started), latencies


def race(urls: dict[str, str], images: Sequence[bytes], clients: int, seconds: float, rounds: int) -> None:
    turns = {name: [] for name in urls}
    for _ in range(1 + rounds):  # the first warms up
        for name, url in urls.items():
            turns[name].append(asyncio.run(load(url, images, clients, seconds)))
    print(f"{clients} at a time")
    best_plain = np.max([[rate for rate, _ in turns[name][1:]] for name in PLAIN], axis=0)
    for name, (_, *timed) in turns.items():
        rates, latencies = zip(*timed, strict=True)
        p50, p99 = 1000 * np.percentile(np.concatenate(latencies), [50, 99])
        versus = median_and_range(np.divide(rates, best_plain)) * (name not in PLAIN)
        print(f"  {name:<22}{statistics.median(rates):6.1f} a second  p50 {p50:6.1f} ms  p99 {p99:6.1f} ms{versus}")


def main(model: str, data: str, int8: str | None, seconds: float, rounds: int) -> None:
    images, ours = val_images(data), {"roadsight": model, "roadsight, INT8": int8}
    with plain_server(model) as plain, ExitStack() as stack:
        urls = {name: f"{plain.url}/{path}" for name, path in PLAIN.items()}
        urls |= {name: stack.enter_context(roadsight_server(folder)).url for name, folder in ours.items() if folder}
        for clients in (1, 16):
            race(urls, images, clients, seconds, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--int8", help="the same model from `roadsight export --int8`")
    parser.add_argument("--seconds", type=float, default=3, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    main(**vars(parser.parse_args()))
