"""python -m benchmarks.streaming DATA S3_PREFIX: what it costs training to stream, with the default settings.

One part trains from a copy of DATA under S3_PREFIX, through a proxy that adds 30 ms and fails 5% of requests, with an
empty cache. AWS_ENDPOINT_URL names the server. The other trains on 4K frames stitched from DATA's, too many for memory.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

import roadsight
from data_connectors.images import decode, encode_jpeg
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.training.batches import Batch, Batches
from tests.flaky_proxy import flaky_proxy

SHORT, LONG = 150, 1000  # in steps; the longer is the shortest default run
WIDTH, HEIGHT, LARGE_FRAMES = 3840, 2160, 100


def from_s3(data: str, prefix: str, scratch: Path) -> None:
    local, remote = open_store(data), open_store(prefix)
    remote.map(lambda key: remote.write(key, local.read(key)), local.versions())
    roadsight.train(data, scratch / "warm-up", steps=10)
    for seed, steps in enumerate([SHORT, LONG]):
        near = roadsight.train(data, scratch / "near", steps=steps, seed=seed)
        with flaky_proxy(0.03, 0.05), mock.patch.dict(os.environ, ROADSIGHT_CACHE=str(scratch / f"cache-{seed}")):
            started = time.perf_counter()
            open_dataset(prefix)
            indexing = time.perf_counter() - started
            far = roadsight.train(prefix, scratch / "far", steps=steps, seed=seed)
        print(
            f"{steps} steps: {near.seconds:.1f} s from disk, {far.seconds:.1f} s from S3 "
            f"({far.seconds / near.seconds - 1:+.1%}) after {indexing:.0f} s of indexing; "
            f"same weights: {far.worker_weights == near.worker_weights}",
            flush=True,
        )


def stitch(data: str, folder: Path) -> None:
    dataset, out, rng = open_dataset(data), open_store(folder), np.random.default_rng(0)
    records = dataset.split("train")
    width, height = records[0].width, records[0].height
    for number in range(LARGE_FRAMES + 1):
        frame, rows = np.zeros((HEIGHT, WIDTH, 3), np.uint8), []
        for top in range(0, HEIGHT - height + 1, height):
            for left in range(0, WIDTH - width + 1, width):
                record = records[int(rng.integers(len(records)))]
                frame[top : top + height, left : left + width] = decode(dataset.store.read(record.key))
                for low, high in record.objects.reshape(-1, 2, 2) + np.array([left, top]):
                    rows.append(
                        "0 {} {} {} {}".format(*(low + high) / 2 / (WIDTH, HEIGHT), *(high - low) / (WIDTH, HEIGHT))
                    )
        name = f"{'train' if number else 'val'}/{number}"
        out.write(f"images/{name}.jpg", encode_jpeg(frame))
        out.write(f"labels/{name}.txt", "\n".join(rows).encode())
    out.write("classes.txt", b"object")


def large_frames(data: str, scratch: Path) -> None:
    stitch(data, scratch / "4k")
    waits, real = [], Batches.of

    def timed(*arguments) -> Iterator[Batch]:
        since = time.perf_counter()
        for batch in real(*arguments):
            waits.append(time.perf_counter() - since)
            yield batch
            since = time.perf_counter()

    with mock.patch.object(Batches, "of", timed):
        large = roadsight.train(scratch / "4k", scratch / "large", steps=2 * SHORT)
    small = roadsight.train(data, scratch / "small", steps=SHORT)
    print(
        f"4K frames: {sum(waits) / large.seconds:.1%} of {large.seconds:.1f} s went on waiting for or rendering samples"
    )
    print(f"A step took {large.seconds / large.steps:.3f} s, and {small.seconds / small.steps:.3f} s on DATA itself")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        from_s3(*sys.argv[1:], Path(scratch))
        large_frames(sys.argv[1], Path(scratch))
