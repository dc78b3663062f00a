"""python benchmarks/gpu.py DATA PEER_PYTHON --classes a,b: training, convergence and inference against Ultralytics.

It needs one GPU and no Ray. Both sides start from scratch, and the same code scores both.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import torch
from gpu_ceilings import bytes_per_sample, measure_ceilings
from sides import Peer, compare, our_command, rate
from trainings import peer_weights, train_ours, train_peer, val_paths
from turns import Contender

from data_connectors.dataset import Dataset
from data_connectors.reader import open_dataset
from model_defs.catalog import resolve
from model_defs.cost import cost

SIMILAR_GFLOPS = ["yolov5n+points+c2f+p2=yolo11n", "yolov5s+points+c2f=yolo11s"]
MOSAIC_AT_640 = {"layout": "frames", "image_size": 640, "augment": {"mosaic_chance": 1, "zoom": 0.5}}
STEPS_PER_REVIEW = 50
PEER_READ_AHEAD = 2000  # samples that its loaders get ready between turns


def training(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    settings = {"batch": options.batch, "classes": dataset.classes, **MOSAIC_AT_640}
    their_settings = {"batch": options.batch, "compile": options.peer_compiles, "project": peer.scratch / "rates"}
    pairs, busy, medians = [pair.split("=") for pair in options.pairs], defaultdict(list), {}

    def turn(name: str, seconds: float, lead_items: int) -> float:
        contenders[name].begin(seconds, lead_items)
        time.sleep(1)  # the driver reports on the time just past
        for _ in range(int(4 * (seconds - 1))):
            busy[name].append(torch.cuda.utilization())
            time.sleep(0.24)
        return contenders[name].items_per_second()

    with ExitStack() as stack:
        contenders = {}
        for ours, theirs in pairs:
            command = our_command(
                "training_rate", model=ours, data=options.data, out=peer.scratch / "rates", **settings
            )
            contenders[ours] = stack.enter_context(closing(Contender(command)))
            their_side = peer.contender("training_rate", model=theirs, data=peer.data(copies=5), **their_settings)
            contenders[theirs] = stack.enter_context(closing(their_side))
        for contender in contenders.values():
            contender.wait_until_ready()
        for ours, theirs in pairs:
            # The wait between turns makes a checkpoint due, so our clock starts after it.
            turns = {ours: partial(turn, ours, 2.5, STEPS_PER_REVIEW * options.batch)}
            turns[theirs] = partial(turn, theirs, 2.5, PEER_READ_AHEAD)
            rates = compare(f"Training at 640 px with Mosaic, batch {options.batch}: images", turns, rounds=2)
            medians[ours] = statistics.median(rates[ours])
    print("GPU busy:", ", ".join(f"{name} {statistics.mean(samples):.0f}%" for name, samples in busy.items()))

    flops, bandwidth = measure_ceilings()
    print(f"Ceilings: {flops / 1e12:.0f} TFLOP/s and {bandwidth / 1e12:.2f} TB/s")
    for name, images in medians.items():
        spec, classes = resolve(name), len(dataset.classes)
        gflops, moved = cost(spec, classes).gflops, bytes_per_sample(spec, classes)
        arithmetic, memory = 3e9 * gflops * images / flops, moved * images / bandwidth
        print(f"  {name}: {gflops:.1f} GFLOPs, {arithmetic:.0%}; {moved / 1e6:.0f} MB, {memory:.0%}", flush=True)


def convergence(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    print("From scratch, timed from the command's start")
    for seed, steps in enumerate(options.steps):
        outcome = train_ours(dataset, peer.scratch / "ours", model=options.model, steps=steps, seed=seed, recipe="long")
        outcome.show(f"{options.model}, {steps} steps, seed {seed}")
    train_peer(peer, dataset, options.peer_model, validations=5, epochs=options.peer_epochs, batch=options.peer_batch)


def inference(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    """With the weights that `convergence` left."""
    with ExitStack() as stack:
        pairs = {}
        for batch in (1, 32):
            given = {"images": val_paths(dataset), "batch": batch}
            ours = Contender(our_command("prediction_rate", model=peer.scratch / "ours/model", **given))
            theirs = peer.contender("prediction_rate", weights=peer_weights(peer, options.peer_model), **given)
            pairs[batch] = {options.model: ours, options.peer_model: theirs}
            stack.callback(ours.close), stack.callback(theirs.close)
        for contender in (contender for pair in pairs.values() for contender in pair.values()):
            contender.wait_until_ready()
        for batch, pair in pairs.items():
            turns = {name: partial(rate, contender, 0.7) for name, contender in pair.items()}
            compare(f"Decoded frames to boxes in half precision, batch {batch}: frames", turns, rounds=3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("peer_python")
    parser.add_argument("--classes", required=True)
    parser.add_argument("--model", default="roadsight-s")
    parser.add_argument("--steps", type=int, nargs="+", default=[2500, 9000], help="one run of ours for each")
    parser.add_argument("--pairs", nargs="+", default=SIMILAR_GFLOPS, help="OURS=THEIRS, for the training rate")
    parser.add_argument("--batch", type=int, default=64, help="of both sides, for the training rate")
    parser.add_argument("--peer-model", default="yolo11s")
    parser.add_argument("--peer-epochs", type=int, default=120)
    parser.add_argument("--peer-batch", type=int, default=32)
    parser.add_argument("--peer-compiles", action="store_true", help="for the training rate")
    parser.add_argument("--only-training", action="store_true", help="stop after the training rate")
    options, started = parser.parse_args(), time.time()
    dataset = open_dataset(options.data).with_classes(options.classes.split(","))
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        peer = Peer(options.peer_python, dataset, Path(scratch))
        for part in [training] if options.only_training else [training, convergence, inference]:
            part(options, dataset, peer)
    print(f"{time.time() - started:.0f} s in all")
