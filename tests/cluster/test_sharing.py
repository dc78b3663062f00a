"""How a cluster's CPUs, and a sweep's steps, are shared out."""

import json

import pytest

from roadsight.training.run import DistributedConfig

pytestmark = pytest.mark.slow

GB = 1 << 30


@pytest.mark.parametrize(
    ("nodes", "distributed", "runs", "shape"),
    [
        ([{"CPU": 1, "memory": GB}], DistributedConfig(), 9, (1, 1, 1)),
        ([{"CPU": 8, "memory": 64 * GB}], DistributedConfig(), 1, (1, 1, 8)),
        ([{"CPU": 8, "memory": 64 * GB}], DistributedConfig(), 3, (3, 1, 2)),
        ([{"CPU": 8, "memory": 5 * GB}], DistributedConfig(), 9, (2, 1, 4)),
        ([{"CPU": 3, "memory": 64 * GB}] * 3, DistributedConfig(workers=2), 9, (4, 2, 1)),
        (
            [{"CPU": 64, "memory": 64 * GB}, {"CPU": 16, "GPU": 2, "memory": 64 * GB}],
            DistributedConfig(device="cuda"),
            9,
            (2, 1, 8),
        ),
        ([{"CPU": 1, "memory": 64 * GB}], DistributedConfig(workers=2), 9, None),
    ],
)
def test_as_many_lanes_as_cpus_gpus_and_memory_allow(nodes, distributed, runs, shape):
    from roadsight.cluster.shape import Demand, fit_shape

    assert fit_shape(nodes, Demand(distributed, runs, 2 * GB)) == shape


def test_a_trial_goes_on_if_it_is_in_the_better_half_or_is_the_baseline():
    from roadsight.cluster.halving import Halving

    halving = Halving(rungs=3, factor=2)
    arrivals = [(1, 0, 0.2), (2, 0, 0.1), (3, 0, 0.3), (0, 0, 0.0), (1, 1, 0.5), (3, 1, 0.4)]
    assert [halving.keeps(*arrival) for arrival in arrivals] == [True, False, True, True, True, False]


@pytest.mark.parametrize("lanes", [1, 4])
def test_stopping_keeps_a_full_searchs_best_on_half_of_its_steps(lanes):
    from benchmarks.sweep_replay import RECORDED, replay_many

    pool = json.loads(RECORDED.read_text())
    lost, fractions = replay_many(pool["curves"], pool["rungs"], lanes, orders=100)
    assert fractions.mean() <= 0.5
    assert lost.max() <= 0.005  # under the spread between seeds of such runs
