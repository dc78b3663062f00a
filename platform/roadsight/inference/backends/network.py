from abc import ABC, abstractmethod

import torch
from torch import Tensor

from model_defs.detector import Candidates


class Network(ABC):
    """A detector in some runtime. Several threads may call it at a time."""

    name: str  # the runtime and its precision
    device: torch.device
    streams = 1  # how many calls it is best given at a time, where many are waiting

    @abstractmethod
    def candidates(self, pixels: Tensor, min_score: float, in_stream: bool) -> Candidates:
        """Search (batch, height, width, 3) bytes. A call `in_stream` leaves the other streams their cores."""
