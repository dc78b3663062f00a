"""CUDA graphs: a small network's thousand kernels are launched as one."""

import functools
import gc
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

MAX_GRAPHS = 16
MAX_COUNTED_SHAPES = 1024


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: Sequence[Tensor]


class CudaGraph:
    """Runs `work` as it is for its first `plain_calls` on inputs of some shapes, and from then on replays it.

    `work` must launch the same kernels whenever the shapes are the same, and never wait for the device.
    """

    def __init__(self, work: Callable[..., Sequence[Tensor]], device: torch.device, plain_calls: int) -> None:
        self._work = work
        self._device = device
        self._plain_calls = plain_calls
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}
        self._memory = torch.cuda.graph_pool_handle()  # the graphs can share it, since outputs are copied out at once
        self._lock = threading.Lock()

    def __call__(self, *inputs: Tensor) -> list[Tensor]:
        shapes = tuple(tensor.shape for tensor in inputs)
        with self._lock, torch.cuda.device(self._device):
            if shapes not in self._recordings:
                if len(self._calls) > MAX_COUNTED_SHAPES:
                    self._calls.clear()
                self._calls[shapes] += 1
                if self._calls[shapes] <= self._plain_calls or len(self._recordings) == MAX_GRAPHS:
                    return list(self._work(*inputs))
                self._recordings[shapes] = self._record([tensor.clone() for tensor in inputs])
            recording = self._recordings[shapes]
            for fixed, given in zip(recording.inputs, inputs, strict=True):
                fixed.copy_(given)
            recording.graph.replay()
            return [output.clone() for output in recording.outputs]

    def _record(self, inputs: list[Tensor]) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        # cuBLAS keeps one workspace for each stream. Dropping them gives this graph its own, so graphs can overlap.
        torch._C._cuda_clearCublasWorkspaces()
        collects = gc.isenabled()
        gc.disable()  # freeing another graph now would spoil this one
        try:
            with torch.cuda.graph(graph, self._memory, _recording_stream(self._device), "thread_local"):
                return _Recording(graph, inputs, self._work(*inputs))
        finally:
            torch._C._cuda_clearCublasWorkspaces()
            if collects:
                gc.enable()


@functools.cache
def _recording_stream(device: torch.device) -> torch.cuda.Stream:
    """Streams come from a small pool for each priority. No thread copies on this one, so none is recorded."""
    return torch.cuda.Stream(device, priority=-1)
