"""python benchmarks/training_step.py DATA: our training step, against the same network in plain PyTorch.

The baseline is fp32 in the default memory layout with SGD, no EMA, and glibc's allocator as it comes.
"""

import functools
import sys
from collections.abc import Callable

import torch
from timing import apart, race

from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from model_defs.detector import as_input
from roadsight.inference.hardware import keep_freed_memory
from roadsight.training.batches import Batches
from roadsight.training.config import TrainConfig
from roadsight.training.frames import Frames
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig
from roadsight.training.start import starting_model
from roadsight.training.train_step import TrainStep
from roadsight.training.worker import Worker

CASES = {
    "roadsight-n, 16 windows of 256 px": TrainConfig(window=256, batch=16),
    "yolov5s, 4 frames of 640 px": TrainConfig(model="yolov5s", layout="frames", image_size=640, batch=4),
}


def prepare(data: str, case: str, is_ours: bool) -> Callable[[], object]:
    run, cpu = plan_run(CASES[case], open_dataset(data), open_store("unused"), DistributedConfig()), torch.device("cpu")
    batch = next(Batches(run, Worker(cpu, 1), Frames(run.dataset.store, cpu)).of([0], 1))
    if is_ours:
        keep_freed_memory()
        return functools.partial(TrainStep(run, cpu).step, batch, 0, 100)
    model = starting_model(run)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def plain_step() -> None:
        optimizer.zero_grad()
        model.loss(as_input(batch.pixels).contiguous(), batch.targets, run.plan.config.loss).sum().backward()
        optimizer.step()

    return plain_step


if __name__ == "__main__":
    for case in CASES:
        with apart(prepare, sys.argv[1], case, True) as ours, apart(prepare, sys.argv[1], case, False) as plain:
            for _ in range(3):  # the first steps still grow the heap
                ours(), plain()
            race(case, {"roadsight": ours, "plain PyTorch": plain}, rounds=7)
