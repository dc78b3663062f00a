"""Where one worker keeps decoded frames, for all the runs that it trains."""

import gc

import numpy as np
import torch
from torch import Tensor

from data_connectors.cache import MEMORY_BYTES, FrameCache
from data_connectors.images import Pixels
from data_connectors.storage import Store

_FRACTION_OF_GPU = 0.2


class Frames:
    def __init__(self, store: Store, device: torch.device, host_bytes: int = MEMORY_BYTES) -> None:
        self.device = device
        self.on_host: FrameCache[Pixels] = FrameCache(store, np.asarray, host_bytes)
        self.on_device: FrameCache[Tensor] | None = None
        if device.type == "cuda":
            self._copies = torch.cuda.Stream(device)
            self.on_device = FrameCache(store, self._keep, int(_FRACTION_OF_GPU * torch.cuda.mem_get_info(device)[0]))

    def upload(self, pinned: Tensor) -> Tensor:
        """Copy beside the training steps, and hold up only the calling thread. The user calls `record_stream`."""
        with torch.cuda.stream(self._copies):
            return pinned.to(self.device)

    def free_device(self) -> None:
        """After running out of memory: give back all that is no longer in use."""
        if self.on_device:
            self.on_device.forget()
        gc.collect()
        torch.cuda.empty_cache()

    def close(self) -> None:
        self.on_host.close()
        if self.on_device:
            self.on_device.close()

    def _keep(self, pixels: Pixels) -> Tensor:
        pinned = self.pinned(pixels.shape)
        pinned.numpy()[:] = pixels
        return self.upload(pinned)

    def pinned(self, shape: tuple[int, ...]) -> Tensor:
        with torch.cuda.device(self.device):  # a new thread would otherwise open the first GPU too
            return torch.empty(shape, dtype=torch.uint8, pin_memory=True)
