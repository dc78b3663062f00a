"""How long work will take."""

import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from roadsight.dashboard.job_view import JobView
from roadsight.studies.sweep import Stopping

_RECENT_SECONDS, MIN_WATCH_SECONDS, MAX_GAP_SECONDS = 60, 45, 300


class _Sighting(NamedTuple):
    time: float
    steps: int


class Forecaster:
    """Runs report their own pace, which leaves out scoring and the start of each. So work is timed while watched."""

    def __init__(self) -> None:
        self._first: dict[str, _Sighting] = {}
        self._looked = 0.0

    def seconds_left(self, works: Iterable[JobView]) -> dict[str, float]:
        now, running = time.time(), [work for work in works if work.state == "running"]
        known = self._first if now - self._looked < MAX_GAP_SECONDS else {}  # it may have paused unseen
        self._first = {work.key: known.get(work.key, _Sighting(now, _steps_taken(work))) for work in running}
        self._looked, left = now, {}
        for work in running:
            first = self._first[work.key]
            gained, seconds = _steps_taken(work) - first.steps, now - first.time
            pace = gained / seconds if gained > 0 and seconds >= MIN_WATCH_SECONDS else _reported_pace(work)
            if pace:
                left[work.key] = _steps_left(work) / pace
        return left


def _steps_taken(work: JobView) -> int:
    return sum(run.step for run in work.folder.runs.values())


def _reported_pace(work: JobView) -> float:
    """In steps a second, over the runs that are training now."""
    pending = (entry.run for entry in work.entries if entry.run and not entry.is_over)
    recent = [run.progress for run in pending if run.progress and time.time() - run.time < _RECENT_SECONDS]
    return sum((now.steps - now.step) / now.seconds_left for now in recent if now.seconds_left > 0)


def _steps_left(work: JobView) -> float:
    entries = work.entries[-1:] if work.kind == "training" else work.entries
    pending = [entry.run for entry in entries if not entry.is_over]
    if sweep := work.sweep:
        steps = [run.step if run else 0 for run in pending] + [0] * (work.total - len(entries))
        return sum(_expected_steps(step, sweep.rungs, sweep.sweep.stopping) for step in steps)
    left = 0
    for run in filter(None, pending):
        length = run.progress.steps if run.progress else run.plan and run.plan.steps
        if length:
            left += length - run.step
    return left


def _expected_steps(step: int, rungs: Sequence[int], stopping: Stopping) -> float:
    """What a trial at `step` has before it, given its chance of going on at each rung."""
    expected, chance = 0.0, 1.0
    for rung in (rung for rung in rungs if rung > step):
        expected += chance * (rung - step)
        step, chance = rung, chance / stopping.factor if stopping.enabled else 1
    return expected
