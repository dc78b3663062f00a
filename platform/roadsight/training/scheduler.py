"""Train a worker's runs: one after another, or on a GPU several at a time."""

import logging
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing

import torch

from data_connectors.errors import StorageError
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.inference.hardware import keep_freed_memory
from roadsight.training.callbacks.base import Callback
from roadsight.training.frames import Frames
from roadsight.training.memory import is_out_of_memory, too_large_message
from roadsight.training.run import Failure, TrainRequest
from roadsight.training.trainer import training_steps
from roadsight.training.worker import Worker

_log = logging.getLogger(__name__)


def train(
    requests: Sequence[TrainRequest],
    worker: Worker,
    at_once: int = 1,
    callbacks: Sequence[Callback] = (),
    frames: Frames | None = None,
) -> None:
    """The requests share a dataset and `callbacks`. Give `frames` to keep its decoded images for the next call."""
    keep_freed_memory()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        frames = frames or stack.enter_context(closing(Frames(requests[0].run.dataset.store, worker.device)))
        if worker.device.type == "cuda":
            is_timed = any(request.run.plan.steps is None for request in requests)  # and so needs the whole GPU
            _train_on_gpu(requests, worker, frames, 1 if is_timed else at_once, callbacks)
        else:
            for request in requests:
                deque(_steps_or_failure(request, worker, frames, callbacks), maxlen=0)


def _steps_or_failure(
    request: TrainRequest, worker: Worker, frames: Frames, callbacks: Sequence[Callback]
) -> Generator[None]:
    """A fault of one run is written to its folder, and the worker goes on. Any other is raised."""
    try:
        yield from training_steps(request, worker, frames, callbacks)
    except (StorageError, torch.AcceleratorError):
        raise
    except Exception as error:
        if worker.device.type == "cuda" and isinstance(error, RuntimeError) and is_out_of_memory(error):
            raise
        _fail(request, worker, error)


def _fail(request: TrainRequest, worker: Worker, error: Exception) -> None:
    # Among several workers, an error that we do not explain may only follow from the loss of another.
    if worker.count == 1 or isinstance(error, USER_ERRORS):
        Failure.of(error).save(request.run.store)
    if worker.count > 1:  # the others may be waiting for this one, so all must be replaced
        raise error


def _train_on_gpu(
    requests: Sequence[TrainRequest], worker: Worker, frames: Frames, at_once: int, callbacks: Sequence[Callback]
) -> None:
    while pending := [request for request in requests if not request.is_over()]:
        at_once = min(at_once, len(pending))
        started: list[TrainRequest] = []
        try:
            with torch.cuda.device(worker.device):
                return _take_turns(pending, started, worker, frames, at_once, callbacks)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        frames.free_device()  # only here does the traceback let go of the memory
        if at_once == 1:
            _fail(started[-1], worker, RoadsightError(too_large_message(started[-1].run, worker, frames)))
        else:
            at_once //= 2
            _log.warning("The GPU is out of memory; going on from the checkpoints, %d at a time", at_once)
    return None


def _take_turns(
    requests: Sequence[TrainRequest],
    started: list[TrainRequest],
    worker: Worker,
    frames: Frames,
    at_once: int,
    callbacks: Sequence[Callback],
) -> None:
    """Each run queues a step on its own CUDA stream, and the GPU overlaps them. Processes would only take turns."""

    def next_runs() -> Generator[None]:
        while len(started) < len(requests):
            started.append(requests[len(started)])
            yield from _steps_or_failure(started[-1], worker, frames, callbacks)

    with ExitStack() as stack:
        turns = deque((stack.enter_context(closing(next_runs())), torch.cuda.Stream()) for _ in range(at_once))
        while turns:
            steps, stream = turns.popleft()
            with torch.cuda.stream(stream):
                if next(steps, StopIteration) is not StopIteration:
                    turns.append((steps, stream))
