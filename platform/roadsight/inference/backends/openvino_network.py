"""OpenVINO on a CPU. The network takes any shape, so no frame size needs another compilation."""

import queue
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from model_defs.detector import Candidates
from roadsight.inference.backends.network import Network
from roadsight.inference.backends.openvino_library import ov

MAX_STREAMS = 8  # each holds the activations of a frame
MAX_CACHED_KERNELS = 1000  # about ten frame sizes


def has_bf16() -> bool:
    """Whether OpenVINO can compute in bf16 on this CPU."""
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def read_graph(files: Sequence[bytes]) -> Any:
    """From an ONNX file, or from OpenVINO's two."""
    return ov.Core().read_model(*files)


class OpenVinoNetwork(Network):
    device = torch.device("cpu")

    def __init__(self, files: Sequence[bytes], precision: str, threads: int) -> None:
        """`precision` is fp32, bf16, or int8 for a graph that is quantised. Box decoding stays in fp32 in each."""
        self.name, self.streams = f"openvino {precision}", min(threads, MAX_STREAMS)
        self._files = files  # the graph's weights may point into them
        self._graph = read_graph(files)
        self._settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # processes that share a machine would all take its first cores
            "ENABLE_HYPER_THREADING": True,
            "CPU_RUNTIME_CACHE_CAPACITY": MAX_CACHED_KERNELS,
        }
        self._pools: dict[int, queue.SimpleQueue[Any]] = {}
        self._lock = threading.Lock()

    def candidates(self, pixels: Tensor, min_score: float, in_stream: bool) -> Candidates:
        pool = self._pool(self.streams if in_stream else 1)
        request = pool.get()
        try:
            request.start_async(np.ascontiguousarray(pixels.numpy()), share_inputs=True)
            request.wait()
            boxes, scores = (tensor.data for tensor in request.output_tensors)
            images, labels, places = np.unravel_index(np.flatnonzero(scores >= min_score), scores.shape)
            parts = boxes[images, :, places], scores[images, labels, places], labels, images
        finally:
            pool.put(request)
        return Candidates(*map(torch.from_numpy, parts))

    def _pool(self, streams: int) -> queue.SimpleQueue[Any]:
        """A request for each of `streams`, which divide the cores among them."""
        with self._lock:
            if streams not in self._pools:
                compiled = ov.Core().compile_model(self._graph, "CPU", self._settings | {"NUM_STREAMS": streams})
                self._pools[streams] = queue.SimpleQueue()
                for _ in range(streams):
                    self._pools[streams].put(compiled.create_infer_request())
            return self._pools[streams]
