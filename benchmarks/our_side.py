"""roadsight's side of the benchmarks that take turns: our_side.py TASK OPTIONS_AS_JSON."""

import itertools
import json
import sys
from pathlib import Path

import torch
from plain import plain_detector
from turns import Turns

import roadsight
from data_connectors.images import decode
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.inference.hardware import keep_freed_memory
from roadsight.training.batches import Batches
from roadsight.training.config import TrainConfig
from roadsight.training.frames import Frames
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig, Run, TrainRequest
from roadsight.training.trainer import training_steps
from roadsight.training.worker import Worker


def endless_run(data: str, out: str, device: str, **settings) -> Run:
    config = TrainConfig(**{"steps": 10**8} | settings)
    return plan_run(config, open_dataset(data), open_store(out), DistributedConfig(device=device))


def training_rate(**settings) -> None:
    """The whole loop: the feed, the step, the average, curves and checkpoints."""
    run, gpu = endless_run(device="cuda", **settings), torch.device("cuda", 0)
    run.plan.save(run.store)
    keep_freed_memory()
    turns = Turns(60, torch.cuda.synchronize)
    for _ in training_steps(TrainRequest(run), Worker(gpu, torch.get_num_threads()), Frames(run.dataset.store, gpu)):
        turns.tick(run.plan.batch)


def prediction_rate(model: str, images: list[str], batch: int) -> None:
    turns, predictor = Turns(20, torch.cuda.synchronize), roadsight.load(model)
    frames = itertools.cycle([decode(Path(image).read_bytes()) for image in images])
    while True:
        turns.tick(len(list(predictor.predict_many(itertools.islice(frames, batch)))))


def jpeg_rate(model: str, images: list[str], streams: bool, image_size: int | None) -> None:
    turns, predictor = Turns(5), roadsight.load(model, image_size=image_size)
    files = itertools.cycle([Path(image).read_bytes() for image in images])
    for _ in predictor.predict_many(files) if streams else map(predictor.predict, files):
        turns.tick(1)


def plain_jpeg_rate(model: str, images: list[str], long_side: int) -> None:
    turns, detect = Turns(5), plain_detector(model, long_side)
    for file in itertools.cycle([Path(image).read_bytes() for image in images]):
        detect(file)
        turns.tick(1)


def loading_rate(cached: bool, **settings) -> None:
    keep_freed_memory()
    run, cpu = endless_run(device="cpu", recipe="frames", batch=16, **settings), torch.device("cpu")
    frames, turns = Frames(run.dataset.store, cpu, **({} if cached else {"host_bytes": 200 * 640 * 512 * 3})), Turns(50)
    for batch in Batches(run, Worker(cpu, 1), frames).of(itertools.count(), run.plan.steps):
        turns.tick(len(batch.pixels))


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (training_rate, prediction_rate, jpeg_rate, plain_jpeg_rate, loading_rate)}
    tasks[sys.argv[1]](**json.loads(sys.argv[2]))
