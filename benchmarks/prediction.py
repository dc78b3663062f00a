"""python benchmarks/prediction.py MODEL INT8 DATA PEER_PYTHON: frames a second, from JPEG bytes to boxes.

INT8 is the folder that `roadsight export MODEL --int8` wrote.
The baseline is the same network and box decoding in plain eager PyTorch. Ultralytics runs the model of its own that is
nearest in GFLOPs. That one is untrained, so it finds nothing and spends next to no time on boxes. The 1080p frames are
stitched from DATA's val images.
"""

import argparse
import itertools
import math
import statistics
import subprocess
import tempfile
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np
from sides import Peer, our_command, rate
from timing import median_and_range
from turns import Contender

import roadsight
from data_connectors.dataset import Dataset
from data_connectors.images import decode, encode_jpeg
from data_connectors.reader import open_dataset

FRAMES = 24
BASELINE = "plain eager PyTorch"


def write_frames(dataset: Dataset, width: int, height: int, folder: Path) -> list[Path]:
    records, paths = dataset.split("val"), [folder / f"{width}-{number}.jpg" for number in range(FRAMES)]
    step = max(len(records) // FRAMES, 1)
    pictures = itertools.cycle(decode(dataset.store.read(record.key)) for record in list(records)[::step])
    columns, rows = math.ceil(width / records[0].width), math.ceil(height / records[0].height)
    for path in paths:
        frame = np.vstack([np.hstack([next(pictures) for _ in range(columns)]) for _ in range(rows)])
        path.write_bytes(encode_jpeg(frame[:height, :width]))
    return paths


def race(title: str, contenders: dict[str, Contender], seconds: float, rounds: int) -> None:
    with ExitStack() as stack:
        for contender in contenders.values():
            stack.enter_context(closing(contender))
        for contender in contenders.values():
            contender.wait_until_ready()
        # The lead uses up the frames that a stream finished between its turns.
        by_round = [
            [rate(contender, seconds, lead_items=4) for contender in contenders.values()] for _ in range(rounds)
        ]
    rates = dict(zip(contenders, zip(*by_round, strict=True), strict=True))
    print(title)
    for name, own in rates.items():
        ratios = [one / other for one, other in zip(own, rates[BASELINE], strict=True)]
        print(f"  {name:<34}{statistics.median(own):7.1f} a second{median_and_range(ratios)}", flush=True)


def main(
    model: str, int8: str, data: str, peer_python: str, peer_model: str, seconds: float, rounds: int, scratch: Path
) -> None:
    dataset, predictor = open_dataset(data), roadsight.load(model)
    peer = Peer(peer_python, dataset, scratch)
    print(f"roadsight runs in {predictor.backend}")

    for width, height, long_side in ((640, 512, 640), (1920, 1080, 1920), (1920, 1080, 640)):
        frames = write_frames(dataset, width, height, scratch)
        weights = scratch / f"{width}-{long_side}.pt"
        shape = [32 * math.ceil(side * long_side / width / 32) for side in (height, width)]
        about = {"model": peer_model, "classes": len(predictor.classes), "weights": weights}
        export = peer.command("export", **about, images=frames[::3], imgsz=shape)
        subprocess.run(export, env=peer.environment, check=True)

        shrunk = long_side if long_side < width else None
        ours = partial(our_command, "jpeg_rate", images=frames, image_size=shrunk)
        theirs = partial(peer.contender, "jpeg_rate", images=frames, imgsz=shape)
        contenders = {
            BASELINE: Contender(our_command("plain_jpeg_rate", model=model, images=frames, long_side=long_side)),
            "roadsight, a frame at a time": Contender(ours(model=model, streams=False)),
            "roadsight, a stream": Contender(ours(model=model, streams=True)),
            "roadsight INT8, a frame at a time": Contender(ours(model=int8, streams=False)),
            "roadsight INT8, a stream": Contender(ours(model=int8, streams=True)),
            "Ultralytics": theirs(weights=weights),
            "Ultralytics, OpenVINO": theirs(weights=f"{weights.with_suffix('')}_openvino_model"),
        }
        race(f"{width}x{height}, seen at {shape[1]}x{shape[0]}", contenders, seconds, rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "int8", "data", "peer_python"):
        parser.add_argument(name)
    parser.add_argument("--peer-model", default="yolo26n")
    parser.add_argument("--seconds", type=float, default=1.5, help="of each turn")
    parser.add_argument("--rounds", type=int, default=5)
    with tempfile.TemporaryDirectory() as folder:
        main(**vars(parser.parse_args()), scratch=Path(folder))
