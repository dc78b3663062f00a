"""python benchmarks/gpu.py DATA PEER_PYTHON --classes a,b: training, convergence and inference against Ultralytics.

It needs one GPU and no Ray. Both sides start from scratch, and the same code scores both.
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import torch
from gpu_ceilings import print_shares
from sides import Peer, compare, our_command, rate
from trainings import peer_weights, train_ours, train_peer, val_paths
from turns import Contender

from data_connectors.dataset import Dataset
from data_connectors.reader import open_dataset

MOSAIC_AT_640 = {"layout": "frames", "image_size": 640, "augment": {"mosaic_chance": 1, "zoom": 0.5}}
STEPS_PER_SYNC = 50
PEER_BATCHES_AHEAD = 64  # that its 16 loaders get ready between turns
TURN_SECONDS = 3


@contextmanager
def ready(contenders: Mapping[object, Contender]) -> Iterator[None]:
    with ExitStack() as stack:
        for contender in contenders.values():
            stack.enter_context(closing(contender))
        for contender in contenders.values():
            contender.wait_until_ready()
        yield


def training_rates(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    out, busy = peer.scratch / "rates", defaultdict(list)
    settings = {"data": options.data, "out": out, "batch": options.batch, "classes": dataset.classes, **MOSAIC_AT_640}
    ours = {
        f"{options.like_peer}, compiled": {"model": options.like_peer, "compile": True},
        options.like_peer: {"model": options.like_peer},
        options.model: {"model": options.model},
    }
    contenders = {name: Contender(our_command("training_rate", **own, **settings)) for name, own in ours.items()}
    contenders[f"{options.peer_model}, compiled"] = peer.contender(
        "training_rate", model=options.peer_model, data=peer.data(10), batch=options.batch, compile=True, project=out
    )

    def turn(name: str) -> float:
        # The wait between turns makes a checkpoint due, so our clock starts after it.
        batches_first = STEPS_PER_SYNC if name in ours else PEER_BATCHES_AHEAD
        contenders[name].begin(TURN_SECONDS, batches_first * options.batch)
        time.sleep(1)  # the driver reports on the time just past
        for _ in range(4 * (TURN_SECONDS - 1)):
            busy[name].append(torch.cuda.utilization())
            time.sleep(0.24)
        return contenders[name].items_per_second()

    with ready(contenders):
        title = f"Training at 640 px with Mosaic, batch {options.batch}: images"
        rates = compare(title, {name: partial(turn, name) for name in contenders}, options.rounds)
    print("GPU busy:", ", ".join(f"{name} {statistics.mean(samples):.0f}%" for name, samples in busy.items()))
    measured = {name: (own["model"], statistics.median(rates[name])) for name, own in ours.items()}
    print_shares(measured, len(dataset.classes), (640, 640), training=True)


def peer_convergence(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    print("The peer from scratch, timed from its process's start")
    train_peer(peer, dataset, options.peer_model, validations=10, epochs=options.peer_epochs, batch=options.peer_batch)


def our_convergence(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    print("roadsight from scratch, timed from the command's start to its exit")
    config = peer.scratch / "ours.yaml"
    config.write_text(json.dumps({"model": options.model, "recipe": "long"} | options.settings))
    for seed, steps in enumerate(options.steps):
        outcome = train_ours(dataset, peer.scratch / "ours", config=config, steps=steps, seed=seed)
        outcome.show(f"{options.model}, {steps} steps, seed {seed}")


def inference(options: argparse.Namespace, dataset: Dataset, peer: Peer) -> None:
    """With the weights that both sides' convergence left."""
    images, weights, batches = val_paths(dataset), peer_weights(peer, options.peer_model), (1, 32)
    theirs = {
        options.peer_model: {},
        f"{options.peer_model}, compiled": {"compile": "reduce-overhead", "channels_last": True},
    }
    contenders = {}
    for batch in batches:
        command = our_command("prediction_rate", model=peer.scratch / "ours/model", images=images, batch=batch)
        contenders[options.model, batch] = Contender(command)
        for name, own in theirs.items():
            contenders[name, batch] = peer.contender(
                "prediction_rate", weights=weights, images=images, batch=batch, **own
            )

    measured = {}
    with ready(contenders):
        for batch in batches:
            turns = {name: partial(rate, contenders[name, batch], 0.5) for name in (options.model, *theirs)}
            rates = compare(f"Decoded frames to boxes in half precision, batch {batch}: frames", turns, options.rounds)
            measured[f"batch {batch}"] = options.model, statistics.median(rates[options.model])
    frame = dataset.split("val")[0]
    print_shares(measured, len(dataset.classes), (frame.width, frame.height), training=False)


PARTS = {part.__name__: part for part in (training_rates, peer_convergence, our_convergence, inference)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("peer_python")
    parser.add_argument("--classes", required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--scratch", type=Path, help="keeps the weights, so that the parts can be run apart")
    parser.add_argument("--model", default="roadsight-s")
    parser.add_argument("--steps", type=int, nargs="+", default=[3000, 9000], help="one run of ours for each")
    parser.add_argument("--settings", type=json.loads, default={}, help="of those runs, as JSON")
    parser.add_argument("--like-peer", default="yolov5s+points+patches+c2f", help="ours with about the peer's GFLOPs")
    parser.add_argument("--batch", type=int, default=128, help="of both sides, for the training rate")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer-model", default="yolo11s")
    parser.add_argument("--peer-epochs", type=int, default=300)
    parser.add_argument("--peer-batch", type=int, default=32)
    options, started = parser.parse_args(), time.time()
    dataset = open_dataset(options.data).with_classes(options.classes.split(","))
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as scratch:
        peer = Peer(options.peer_python, dataset, options.scratch or Path(scratch))
        for part in options.parts:
            PARTS[part](options, dataset, peer)
    print(f"{time.time() - started:.0f} s in all")
