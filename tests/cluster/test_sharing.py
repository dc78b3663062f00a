"""How a cluster's CPUs, and a sweep's steps, are shared out."""

import json

import pytest

from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.errors import RoadsightError
from roadsight.training.config import TrainConfig
from roadsight.training.faults import MAX_RESTARTS, LostWorkers, NodeMemoryError
from roadsight.training.placement import Demand, Placement, place
from roadsight.training.planning import plan_run
from roadsight.training.provisioning import ClusterView, train_placed
from roadsight.training.run import DistributedConfig, Failure, Progress
from tests.support import TINY

GB = 1 << 30
ON_CPU, ON_GPU = DistributedConfig(), DistributedConfig(device="cuda")


def node(cpus, gpus=0, gigabytes=64):
    return {"CPU": cpus, "GPU": gpus, "memory": gigabytes * GB}


def view(*nodes, limit=None):
    return ClusterView(nodes, nodes, {"CPU": limit or sum(item["CPU"] for item in nodes), "GPU": 0})


@pytest.mark.parametrize(
    ("nodes", "distributed", "runs", "trials_and_cpus"),
    [
        ([node(1, gigabytes=1)], ON_CPU, 9, (1, 1)),
        ([node(8)], ON_CPU, 1, (1, 8)),
        ([node(8)], ON_CPU, 3, (3, 2)),
        ([node(8, gigabytes=5)], ON_CPU, 9, (2, 4)),
        ([node(3)] * 3, DistributedConfig(workers=2), 9, (4, 1)),
        ([node(64), node(16, gpus=2)], ON_GPU, 9, (2, 8)),
        ([node(1)], DistributedConfig(workers=2), 9, None),
    ],
)
def test_as_many_trials_as_cpus_gpus_and_memory_allow(nodes, distributed, runs, trials_and_cpus):
    placement = place(nodes, Demand(distributed, runs, 2 * GB))
    assert (placement and (placement.trials, placement.cpus)) == trials_and_cpus


def test_trials_share_a_gpu_by_fractions_that_fit_it():
    demand = Demand(ON_GPU, 9, 2 * GB, trials_per_gpu=6)
    assert place([node(16, gpus=1)], demand) == Placement(trials=6, workers=1, cpus=2, gpus=0.1666, threads=2)


def test_workers_shrink_to_the_node_that_is_left_and_keep_their_threads():
    demand, views, tried = Demand(ON_CPU, 1, GB), [view(node(8), node(2))], []

    def train(placement):
        tried.append((placement.cpus, placement.threads, placement.environment))
        views.append(view(node(2)))
        views[-1].require_fit(demand, placement)

    train_placed(train, demand, lambda: views[-1])
    assert tried == [(8, 8, {}), (2, 8, {"OMP_WAIT_POLICY": "passive"})]


def test_half_as_many_trials_train_once_a_node_is_out_of_memory():
    tried = []

    def train(placement):
        tried.append((placement.trials, placement.threads))
        if placement.trials > 2:
            raise NodeMemoryError

    train_placed(train, Demand(ON_CPU, 9, GB), lambda: view(node(8)))
    assert tried == [(8, 1), (4, 2), (2, 4)]


def test_trials_ask_for_the_nodes_that_an_autoscaler_may_add():
    tried = []
    train_placed(tried.append, Demand(ON_CPU, 9, GB), lambda: view(node(0), limit=6))
    assert [(placement.trials, placement.cpus) for placement in tried] == [(6, 1)]


def test_a_run_fails_only_if_it_loses_its_worker_too_often_at_one_place(scenes, tmp_path):
    run, lost = plan_run(TrainConfig(**TINY), open_dataset(scenes), open_store(tmp_path), ON_CPU), LostWorkers()
    for step in (1, 2):
        Progress(step=step, steps=3, loss=1, seconds_left=1, time=0, history=()).save(run.store)
        for _ in range(MAX_RESTARTS):
            lost.add("trial", [run], "killed")
    assert Failure.find(run.store) is None
    lost.add("trial", [run], "killed")
    assert Failure.load(run.store).cause == "its worker was lost 4 times at the same place: killed"
    with pytest.raises(RoadsightError, match="could not keep the workers running"):
        lost.add("trial", [run], "killed")


@pytest.mark.slow
@pytest.mark.parametrize("at_once", [1, 4])
def test_stopping_keeps_a_full_searchs_best_on_half_of_its_steps(at_once):
    from benchmarks.sweep_replay import RECORDED, replay_many

    pool = json.loads(RECORDED.read_text())
    lost, fractions = replay_many(pool["curves"], pool["rungs"], at_once, orders=100)
    assert fractions.mean() <= 0.5
    assert lost.max() <= 0.005  # under the spread between seeds of such runs
