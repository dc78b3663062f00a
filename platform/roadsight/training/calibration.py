"""Turn minutes into steps, once for each run."""

import itertools
import statistics
import time

from roadsight.training.batches import Batches
from roadsight.training.run import Calibration, Run
from roadsight.training.train_step import TrainStep
from roadsight.training.worker import Worker

_WARM_UP_STEPS, MIN_TIMED_STEPS = 2, 3
_GPU_STEPS_PER_MARK = 10  # so that the host runs ahead of the device, as it does in training
_FRACTION_OF_BUDGET, MAX_SECONDS = 0.015, 20.0


def planned_steps(run: Run, worker: Worker, batches: Batches) -> int:
    if run.plan.steps is not None:
        return run.plan.steps
    calibration = worker.gather(Calibration.find(run.store))[0]
    if calibration is None:
        calibration = _measure(run, worker, batches)
        if worker.leads:
            calibration.save(run.store)
    return calibration.steps


def _measure(run: Run, worker: Worker, batches: Batches) -> Calibration:
    """Time real steps on a model that is then thrown away. Their time comes out of the budget."""
    assert run.plan.config.minutes is not None
    budget = 60 * run.plan.config.minutes
    started = time.perf_counter()
    train_step = TrainStep(run, worker.device)
    marks: list[float] = []
    # The same batches come round again, as they will from the cache after the first epoch.
    group = _GPU_STEPS_PER_MARK if worker.device.type == "cuda" else 1
    for taken, batch in enumerate(batches.of(itertools.cycle(range(_WARM_UP_STEPS)), _WARM_UP_STEPS), 1):
        terms = train_step.step(batch, step=0, steps=100)
        if taken % group:
            continue
        terms.cpu()
        marks.append(worker.gather(time.perf_counter() - started)[0])  # one clock, so all stop together
        timed = marks[_WARM_UP_STEPS - 1 :]
        if len(timed) > MIN_TIMED_STEPS and timed[-1] - timed[0] >= min(_FRACTION_OF_BUDGET * budget, MAX_SECONDS):
            break
    pace = statistics.median(later - earlier for earlier, later in itertools.pairwise(timed)) / group
    return Calibration(seconds_per_step=pace, steps=max(round((budget - marks[-1]) / pace), 1))
