"""PyTorch: fp32 on a CPU; on a GPU, half precision and CUDA graphs for the models that allow them."""

import threading

import torch
from torch import Tensor, nn

from model_defs.detector import Candidates, Detector
from model_defs.spec import ModelSpec
from roadsight.inference.backends.network import Network
from roadsight.inference.cuda_graph import CudaGraph

_PLAIN_CALLS = 2  # a size that comes this often is likely to come again


class TorchNetwork(Network):
    def __init__(self, model: Detector, spec: ModelSpec, device: torch.device) -> None:
        """Takes `model` over: it can no longer be trained."""
        model.fold_batch_norms()
        self.name, self.device = "torch fp32", device
        self._model = model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._lock = threading.Lock()  # torchvision's detectors keep the threshold in their state
        self.dense = self._model.dense
        if device.type == "cuda" and spec.is_static:
            self.name, self.dense = "torch fp16", _in_half_precision(self._model, device)

    def candidates(self, pixels: Tensor, min_score: float, in_stream: bool) -> Candidates:
        with self._lock:
            return self._model.detect(pixels, min_score, self.dense)


def _in_half_precision(model: Detector, device: torch.device) -> CudaGraph:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.half()

    def dense(pixels: Tensor) -> list[Tensor]:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            return model.dense(pixels)

    return CudaGraph(dense, device, _PLAIN_CALLS)
