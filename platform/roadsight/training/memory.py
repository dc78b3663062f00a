"""Say which batch would fit, once a GPU has run out of memory."""

from dataclasses import replace

import torch

from roadsight.training.batches import Batches
from roadsight.training.frames import Frames
from roadsight.training.run import Run
from roadsight.training.train_step import TrainStep
from roadsight.training.worker import Worker

_TRIAL_STEPS = 3
_ROOM = 0.9  # for validation, and for batches with more boxes


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only PyTorch's allocator raises OutOfMemoryError; the driver and cuBLAS say it in words."""
    return any(words in str(error) for words in ("out of memory", "ALLOC_FAILED"))


def too_large_message(run: Run, worker: Worker, frames: Frames) -> str:
    """Found by trying smaller batches, on this worker alone."""
    plan = run.plan
    fitting, failing = 0, -(-plan.batch // worker.count)
    while failing - fitting > max(fitting // 8, 1):
        trial = (fitting + failing) // 2
        fitting, failing = (trial, failing) if _fits(run, trial, worker, frames) else (fitting, trial)
        frames.free_device()
    samples = f"{plan.batch} samples of {plan.input_config.width}x{plan.input_config.height}"
    problem = f"the {torch.cuda.get_device_name(worker.device)} has too little free memory for {samples}"
    if not fitting:
        return f"{problem}, or even for one; choose a smaller model or --image-size"
    return f"{problem}; --batch {max(int(_ROOM * fitting), 1) * worker.count} would fit"


def _fits(run: Run, batch: int, worker: Worker, frames: Frames) -> bool:
    distributed = run.plan.distributed.model_copy(update={"workers": 1})
    config = run.plan.config.model_copy(update={"compile": False})
    trial = replace(
        run, plan=run.plan.model_copy(update={"batch": batch, "distributed": distributed, "config": config})
    )
    try:
        train_step = TrainStep(trial, worker.device)
        for samples in Batches(trial, Worker(worker.device, worker.cpus), frames).of(range(_TRIAL_STEPS), _TRIAL_STEPS):
            train_step.step(samples, 0, _TRIAL_STEPS)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        return False
    return True
