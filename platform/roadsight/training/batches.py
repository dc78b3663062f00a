"""One worker's share of each step's samples, as tensors."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from data_connectors.dataset import Boxes
from data_connectors.errors import DataError
from data_connectors.stream import Sample, SampleStream
from model_defs.losses.assignment import Targets
from roadsight.training.run import Run

_CACHE_BYTES = 2 << 30  # for each worker, shared out between its loader processes
_MOST_LOADERS = 8


class Batch(NamedTuple):
    pixels: Tensor  # (batch, height, width, 3) bytes
    targets: Targets
    unreadable: list[str]


class Batches(Dataset[Batch | DataError]):
    def __init__(self, run: Run, rank: int, device: torch.device, cpus: int) -> None:
        plan = run.plan
        self.places = range(rank, plan.batch, plan.team.workers)
        self.pin_memory = device.type == "cuda"
        # On a CPU, samples cost a small part of a step, and loaders would only take cores from it.
        self.loaders = min(cpus - 1 if device.type == "cuda" else cpus // 8, _MOST_LOADERS)
        records, cache_bytes = run.dataset.split("train"), _CACHE_BYTES // max(self.loaders, 1)
        self.stream = SampleStream(
            run.dataset.store, records, plan.framing, plan.config.augment, plan.config.seed, cache_bytes
        )
        cv2.setNumThreads(0)  # tiles are too small to share between threads

    def __getitem__(self, step: int) -> Batch | DataError:
        try:
            return collate(self.stream.samples([step * self.places.stop + place for place in self.places]))
        except DataError as error:  # returned, since a DataLoader would bury its message in a traceback
            return error

    def of(self, steps: Iterable[int]) -> Iterator[Batch]:
        for batch in DataLoader(self, None, sampler=steps, num_workers=self.loaders, pin_memory=self.pin_memory):
            if isinstance(batch, DataError):
                raise batch
            yield batch


def collate(samples: Sequence[Sample]) -> Batch:
    def joined(groups: list[Boxes]) -> tuple[Tensor, Tensor]:
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        return torch.from_numpy(np.concatenate(groups)).float(), torch.from_numpy(owners)

    boxes, images = joined([sample.boxes for sample in samples])
    labels = torch.from_numpy(np.concatenate([sample.labels for sample in samples]))
    targets = Targets(boxes, labels, images, *joined([sample.ignored_boxes for sample in samples]))
    pixels = torch.from_numpy(np.stack([sample.pixels for sample in samples]))
    return Batch(pixels, targets, [key for sample in samples for key in sample.unreadable])
