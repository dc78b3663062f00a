from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import distributed


@dataclass(frozen=True)
class Worker:
    """One of the processes that train a run. The first keeps the run's files."""

    device: torch.device
    cpus: int
    rank: int = 0
    count: int = 1

    @classmethod
    def alone(cls, device: str, cpus: int) -> Self:
        """A run's only worker, on the current GPU if `device` is "cuda"."""
        return cls(torch.device(f"cuda:{torch.cuda.current_device()}" if device == "cuda" else device), cpus)

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def gather[T](self, value: T) -> list[T]:
        """Every worker's `value`, by rank. All workers must call it at the same point."""
        if self.count == 1:
            return [value]
        values: list[Any] = [None] * self.count
        distributed.all_gather_object(values, value)
        return values

    def from_first[T](self, work: Callable[[], T]) -> T:
        """What `work` returns on the first worker, which alone does it. All workers must call it at the same point."""
        values: list[Any] = [work() if self.leads else None]
        if self.count > 1:
            distributed.broadcast_object_list(values, src=0)
        return values[0]
