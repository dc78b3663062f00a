"""python benchmarks/training_step.py DATA: our training step, against the same network in plain PyTorch.

The baseline is fp32 in the default memory layout with SGD, no EMA, and glibc's allocator as it comes. Our allocator
setting cannot be undone, so each side lives in a process of its own.
"""

import functools
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from timing import race

from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from model_defs.detector import as_input
from roadsight.inference.hardware import keep_freed_memory
from roadsight.training.batches import Batches
from roadsight.training.config import TrainConfig
from roadsight.training.learner import Learner
from roadsight.training.planning import plan_run
from roadsight.training.run import Team
from roadsight.training.start import starting_model

STEPS = 3
CASES = {
    "yolov5n, 16 windows of 256 px": TrainConfig(window=256, batch=16),
    "yolov5s, 4 frames of 640 px": TrainConfig(model="yolov5s", layout="frames", image_size=640, batch=4),
}


@functools.cache
def prepare(data: str, case: str, is_ours: bool) -> Callable[[], object]:
    run, cpu = plan_run(CASES[case], open_dataset(data), open_store("unused"), Team()), torch.device("cpu")
    batch = Batches(run, 0, cpu, cpus=1)[0]
    if is_ours:
        keep_freed_memory()
        return functools.partial(Learner(run, cpu).step, batch, 0, 100)
    model = starting_model(run)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def plain_step() -> None:
        optimizer.zero_grad()
        model.loss(as_input(batch.pixels).contiguous(), batch.targets, run.plan.config.loss).sum().backward()
        optimizer.step()

    return plain_step


def take_steps(data: str, case: str, is_ours: bool) -> None:
    for _ in range(STEPS):
        prepare(data, case, is_ours)()


def wait_for_steps(pool: ProcessPoolExecutor, case: str, is_ours: bool) -> None:
    pool.submit(take_steps, sys.argv[1], case, is_ours).result()


if __name__ == "__main__":
    with ProcessPoolExecutor(1, get_context("spawn")) as ours, ProcessPoolExecutor(1, get_context("spawn")) as plain:
        for name in CASES:
            sides = {"roadsight": (ours, name, True), "plain PyTorch": (plain, name, False)}
            race(
                f"{name}, {STEPS} steps",
                {side: functools.partial(wait_for_steps, *how) for side, how in sides.items()},
                3,
            )
