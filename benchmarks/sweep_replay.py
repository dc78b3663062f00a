"""What early stopping saves and what it loses: the default scheduler, replayed over fully trained trials.

python benchmarks/sweep_replay.py [DIR]    DIR holds a sweep run with `stopping: {enabled: false}`
"""

import heapq
import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from ray.tune.schedulers import ASHAScheduler

from data_connectors.storage import open_store
from roadsight.studies.sweep import Stopping
from roadsight.studies.sweep_state import SweepResult

RECORDED = Path(__file__).with_name("hit_uav_curves.json")


def replay(curves, rungs, order, at_once):
    """The best final AP, and the fraction of the steps taken. Trials start in `order`, `at_once` at a time."""
    factor, waiting = Stopping().factor, list(reversed(order))
    asha = ASHAScheduler("length", "AP", "max", factor ** len(rungs), reduction_factor=factor)
    trials = {number: SimpleNamespace(trial_id=number) for number in order}
    for trial in trials.values():
        asha.on_trial_add(None, trial)
    arrivals = sorted((rungs[0], waiting.pop(), 0) for _ in range(at_once))
    best = steps = 0
    while arrivals:
        now, number, rung = heapq.heappop(arrivals)
        is_last = rung == len(rungs) - 1
        decision = asha.on_trial_result(None, trials[number], {"length": factor**rung, "AP": curves[number][rung]})
        if (decision == asha.CONTINUE or number == 0) and not is_last:
            heapq.heappush(arrivals, (now + rungs[rung + 1] - rungs[rung], number, rung + 1))
            continue
        best, steps = max(best, curves[number][rung] * is_last), steps + rungs[rung]
        if waiting:
            heapq.heappush(arrivals, (now + rungs[0], waiting.pop(), 0))
    return best, steps / (len(curves) * rungs[-1])


def replay_many(curves, rungs, at_once, orders):
    """For each order, the AP lost against a full search, and the fraction of its steps. The baseline stays first."""
    rng = np.random.default_rng(0)
    shuffled = ([0, *rng.permutation(np.arange(1, len(curves))).tolist()] for _ in range(orders))
    best, fractions = np.transpose([replay(curves, rungs, order, at_once) for order in shuffled])
    return max(curve[-1] for curve in curves) - best, fractions


def main():
    pool = json.loads(RECORDED.read_text())
    if len(sys.argv) > 1:
        sweep = SweepResult.load(open_store(sys.argv[1]))
        pool = {"rungs": sweep.rungs, "curves": [trial.scores for trial in sweep.trials if trial.state == "finished"]}
    finals = [curve[-1] for curve in pool["curves"]]
    print(f"{len(finals)} trials; AP {min(finals):.3f} to {max(finals):.3f}, and {finals[0]:.3f} for the baseline")
    for at_once in (1, 2, 4):
        lost, fractions = replay_many(pool["curves"], pool["rungs"], at_once, orders=1000)
        print(
            f"{at_once} at a time: {fractions.mean():.0%} of the steps "
            f"({fractions.min():.0%} to {fractions.max():.0%}); "
            f"found the best in {(lost == 0).mean():.0%} of orders; AP lost {lost.mean():.4f}, at most {lost.max():.4f}"
        )


if __name__ == "__main__":
    main()
