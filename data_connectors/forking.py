"""Spread work that holds the interpreter's lock over several cores."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

MIN_ITEMS_PER_PROCESS, MAX_PROCESSES, _ITEMS_PER_TASK = 1000, 8, 128

_inherited: list[Callable[[int], Any]] = []  # filled only in a child


def map_forked[T, R](work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Children inherit `work` and `items`, so only the results are pickled. Few items are done in this process."""
    can_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    cores = len(os.sched_getaffinity(0)) if can_fork else 1
    processes = min(cores, MAX_PROCESSES, len(items) // MIN_ITEMS_PER_PROCESS)
    if processes < 2:
        return [work(item) for item in items]

    def adopt() -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C
        _inherited.append(lambda place: work(items[place]))

    with ProcessPoolExecutor(processes, multiprocessing.get_context("fork"), adopt) as pool:
        return list(pool.map(_work_on, range(len(items)), chunksize=_ITEMS_PER_TASK))


def _work_on(place: int) -> Any:
    return _inherited[-1](place)
