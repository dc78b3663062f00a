"""How long work will take, from the pace of the runs that are training now."""

import time
from collections.abc import Sequence

from roadsight.dashboard.work import Work
from roadsight.studies.sweep import Stopping

_RECENT_SECONDS = 60


def seconds_left(work: Work) -> float | None:
    """None while no run is training."""
    pending = [entry.run for entry in work.entries if not entry.is_over]
    recent = [run.progress for run in pending if run and run.progress and time.time() - run.time < _RECENT_SECONDS]
    steps_per_second = sum((now.steps - now.step) / now.seconds_left for now in recent if now.seconds_left > 0)
    if work.state != "running" or not steps_per_second:
        return None
    if work.kind == "training":
        return max(now.seconds_left for now in recent)
    if sweep := work.sweep:
        steps = [run.step if run else 0 for run in pending] + [0] * (work.total - len(work.entries))
        return sum(_expected_steps(step, sweep.rungs, sweep.sweep.stopping) for step in steps) / steps_per_second
    lengths = [(run.plan.steps or 0) - run.step if run and run.plan else recent[0].steps for run in pending]
    return sum(lengths) / steps_per_second


def _expected_steps(step: int, rungs: Sequence[int], stopping: Stopping) -> float:
    """What a trial at `step` has before it, given its chance of going on at each rung."""
    expected, chance = 0.0, 1.0
    for rung in (rung for rung in rungs if rung > step):
        expected += chance * (rung - step)
        step, chance = rung, chance / stopping.factor if stopping.enabled else 1
    return expected
