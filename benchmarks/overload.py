"""python benchmarks/overload.py MODEL DATA: ten minutes of requests at twice the rate that the server can answer.

Requests arrive at random times, whatever became of the earlier ones. One in fifty is damaged. Each answer is compared
with the same model's in this process. The exit status is 1 if any was neither right nor a 503 with Retry-After.
"""

import argparse
import asyncio
import json
import random
import sys
import time
from collections import defaultdict
from contextlib import suppress

import aiohttp
import numpy as np
import psutil
from servers import Server, roadsight_server, val_images
from serving import JPEG, load

import roadsight

RIGHT, BUSY, REFUSED = "right boxes", "503 with Retry-After", "400 for a damaged body"
_DAMAGED_FRACTION, _SAMPLES = 0.02, 10


def memory(server: Server) -> int:
    """In MiB, of all its processes, with shared pages counted once."""
    total = 0
    for process in (server.process, *server.process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += process.memory_full_info().pss
    return total >> 20


async def flood(server: Server, expected: dict[bytes, object], rate: float, seconds: float) -> dict[str, list[float]]:
    """The latencies of each outcome."""
    latencies, chance, images = defaultdict(list), random.Random(0), list(expected)

    async def outcome(session: aiohttp.ClientSession, body: bytes) -> str:
        try:
            async with session.post(server.url, data=body, headers=JPEG) as answer:
                content = await answer.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            return type(error).__name__
        if answer.status == 503 and "Retry-After" in answer.headers:
            return BUSY
        if answer.status == 200 and json.loads(content) == expected.get(body):
            return RIGHT
        return REFUSED if answer.status == 400 and body not in expected else f"a wrong {answer.status}"

    async def send(session: aiohttp.ClientSession, body: bytes, due: float) -> None:
        latencies[await outcome(session, body)].append(time.perf_counter() - due)

    async def watch() -> None:
        for sample in range(1, _SAMPLES + 1):
            await asyncio.sleep(started + sample * seconds / _SAMPLES - time.perf_counter())
            used = await asyncio.to_thread(memory, server)
            print(f"{time.perf_counter() - started:5.0f} s  {used} MiB  {len(latencies[RIGHT])} answered", flush=True)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session, asyncio.TaskGroup() as tasks:
        started = due = time.perf_counter()
        tasks.create_task(watch())
        while (due := due + chance.expovariate(rate)) < started + seconds:
            await asyncio.sleep(due - time.perf_counter())
            body = chance.choice(images)
            if chance.random() < _DAMAGED_FRACTION:
                body = chance.choice([b"", b"text", body[: len(body) // 2]])
            tasks.create_task(send(session, body, due))
    return latencies


def main(model: str, data: str, minutes: float) -> None:
    predictor, images = roadsight.load(model), val_images(data)
    expected = {image: predictor.predict(image) for image in images}
    with roadsight_server(model) as server:
        capacity = max(asyncio.run(load(server.url, images, 16, 4))[0] for _ in range(2))
        print(f"It answers {capacity:.0f} a second, and gets {2 * capacity:.0f}. {memory(server)} MiB", flush=True)
        latencies = asyncio.run(flood(server, expected, 2 * capacity, 60 * minutes))
    for name, times in latencies.items():
        p50, p99, most = 1000 * np.percentile(times or [np.nan], [50, 99, 100])
        print(f"  {name:<26}{len(times):7}  p50 {p50:7.1f} ms  p99 {p99:7.1f} ms  longest {most:7.1f} ms")
    sys.exit(bool(latencies.keys() - {RIGHT, BUSY, REFUSED}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data")
    parser.add_argument("--minutes", type=float, default=10)
    main(**vars(parser.parse_args()))
