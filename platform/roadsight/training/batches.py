"""One worker's share of each step's samples, as tensors on its device."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from data_connectors.augment.params import AugmentParams
from data_connectors.augment.renderer import BatchRenderer
from data_connectors.cache import FrameCache
from data_connectors.images import Pixels
from data_connectors.loader import Outcome, outcome, with_frames
from model_defs.losses.targets import Targets
from roadsight.inference.hardware import has_triton, to_device
from roadsight.training.frames import Frames
from roadsight.training.run import Run
from roadsight.training.worker import Worker

MIN_ROWS = 64


class Batch(NamedTuple):
    pixels: Tensor  # (batch, height, width, 3) bytes
    targets: Targets
    unreadable: list[str]


class Batches:
    def __init__(self, run: Run, worker: Worker, frames: Frames) -> None:
        self.plan, self.worker, self.frames = run.plan, worker, frames
        self.stream = run.stream()
        self._is_padded = worker.device.type == "cuda" and run.plan.detector.spec.is_static
        self._rows = MIN_ROWS
        cv2.setNumThreads(0)  # tiles are too small to share between threads

    def of(self, steps: Iterable[int], steps_in_all: int) -> Iterator[Batch]:
        batch, worker = self.plan.batch, self.worker
        positions = (range(step * batch + worker.rank, (step + 1) * batch, worker.count) for step in steps)
        if self.frames.on_device and not self.plan.config.augment.transforms and has_triton():
            rendered = self._render_on_device(self.frames.on_device, positions, steps_in_all * batch)
        else:
            rendered = self._render_on_host(positions, steps_in_all * batch)
        for pixels, (labels, unreadable) in rendered:
            valid_mask, ignored = labels.valid_mask, ~labels.valid_mask
            boxes = labels.boxes.astype(np.float32)
            columns: list[NDArray[Any]] = [boxes[valid_mask], labels.classes[valid_mask], labels.samples[valid_mask]]
            columns += [boxes[ignored], labels.samples[ignored]]
            yield Batch(
                pixels, Targets(*(to_device(part, worker.device) for part in self._padded(columns))), unreadable
            )

    def _padded(self, columns: list[NDArray[Any]]) -> list[NDArray[Any]]:
        """Keep shapes static. A batch that outgrows them raises them for good, so no box is ever left out."""
        if not self._is_padded:
            return columns
        if (needed := max(map(len, columns))) > self._rows:
            self._rows = 1 << (2 * needed).bit_length()
        padded = [np.zeros((self._rows, *column.shape[1:]), column.dtype) for column in columns]
        for target, column in zip(padded, columns, strict=True):
            target[: len(column)] = column
        return padded

    def _render_on_device(
        self, cache: FrameCache[Tensor], positions: Iterable[range], length: int
    ) -> Iterator[tuple[Tensor, Outcome]]:
        from roadsight.training.device_renderer import render  # imports Triton

        for params, futures in with_frames(self.stream, cache, positions, length):
            frames, stream = [future.result() for future in futures], torch.cuda.current_stream()
            for frame in frames:
                if frame is not None:
                    frame.record_stream(stream)  # the cache may let go of it before the kernel has run
            yield render(params, frames, self.worker.device), outcome(params, frames)

    def _render_on_host(self, positions: Iterable[range], length: int) -> Iterator[tuple[Tensor, Outcome]]:
        renderer, on_gpu = BatchRenderer(self.plan.config.augment.transforms), self.worker.device.type == "cuda"

        def render(params: AugmentParams, futures: list[Future[Pixels | None]]) -> tuple[Tensor, Outcome]:
            frames, shape = [future.result() for future in futures], (len(params.seeds), params.height, params.width, 3)
            pixels = self.frames.pinned(shape) if on_gpu else torch.empty(shape, dtype=torch.uint8)
            renderer.render(params, frames, pixels.numpy())
            return self.frames.upload(pixels) if on_gpu else pixels, outcome(params, frames)

        jobs = with_frames(self.stream, self.frames.on_host, positions, length)
        if not on_gpu:  # samples cost a small part of a step, and threads would only take cores from it
            yield from (render(*job) for job in jobs)
            return
        with ThreadPoolExecutor(self.worker.cpus, "renderers") as renderers:
            for future in _ahead((renderers.submit(render, *job) for job in jobs), self.worker.cpus):
                pixels, result = future.result()
                pixels.record_stream(torch.cuda.current_stream())
                yield pixels, result


def _ahead(futures: Iterable[Future[Any]], count: int) -> Iterator[Future[Any]]:
    waiting: deque[Future[Any]] = deque()
    for future in futures:
        waiting.append(future)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting
