"""A run's one checkpoint: a single safetensors file, replaced in one step."""

import safetensors.torch
import torch
from pydantic import BaseModel
from safetensors import SafetensorError

from data_connectors.storage import Store
from roadsight.documents import check_version
from roadsight.errors import RoadsightError
from roadsight.inference.model_files import pack
from roadsight.training.run import CHECKPOINT_FILE, Point
from roadsight.training.train_step import TrainStep

_VERSION = 1


class TrainState(BaseModel):
    """How far a run has come. The step also fixes the schedule and the place in the sample stream."""

    format_version: int = _VERSION
    threads: int  # their number decides the order of sums
    step: int = 0
    seconds: float = 0.0
    history: list[Point] = []
    unreadable: set[str] = set()


def save(store: Store, train_step: TrainStep, state: TrainState) -> None:
    text = torch.frombuffer(bytearray(state.model_dump_json().encode()), dtype=torch.uint8)
    store.write(CHECKPOINT_FILE, pack({**train_step.state(), "journal": text}))


def resume(store: Store, train_step: TrainStep, threads: int) -> TrainState:
    if not store.exists(CHECKPOINT_FILE):
        return TrainState(threads=threads)
    try:
        tensors = safetensors.torch.load(store.read(CHECKPOINT_FILE))
    except SafetensorError as error:
        raise RoadsightError(
            f"{store.locate(CHECKPOINT_FILE)} is damaged; delete it to train this run from the start"
        ) from error
    state = TrainState.model_validate_json(tensors["journal"].numpy().tobytes())
    check_version(state.format_version, _VERSION, store.locate(CHECKPOINT_FILE))
    train_step.restore(tensors)
    return state
