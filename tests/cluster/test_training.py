import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from ray._private import state

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.api.inputs import read_blocks
from roadsight.api.launching import launching
from roadsight.studies.search import Search
from roadsight.studies.sweep import load_sweep
from roadsight.training.config import TrainConfig
from roadsight.training.launch import Resources, complete
from roadsight.training.planning import plan_run
from roadsight.training.run import CHECKPOINT_FILE, DistributedConfig
from tests.support import TINY

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def test_two_workers_on_s3_end_with_the_same_weights_whether_or_not_one_is_killed(s3_scenes, s3_prefix, gate, tmp_path):
    settings = TINY | {"steps": 16, "model": "song-yolov5n+gate", "blocks": gate.blocks}
    first, second = roadsight.train(s3_scenes, tmp_path, num_workers=2, **settings).worker_weights
    assert first == second
    assert first != roadsight.train(s3_scenes, tmp_path, **settings).worker_weights[0]  # each saw half of a batch
    gate.take_steps()

    gate.hold()
    with ThreadPoolExecutor() as pool:
        training = pool.submit(roadsight.train, s3_scenes, s3_prefix, num_workers=2, **settings)
        workers = gate.wait_for_workers(2, training.running)
        hosts = {item.laddr.ip for worker in workers for item in worker.net_connections() if item.status == "LISTEN"}
        workers[1].kill()
        assert training.result().worker_weights == (first, first)
    assert gate.take_steps() == 2 * (16 + 4)
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    assert roadsight.load(f"{s3_prefix}/model", blocks=gate.blocks, backend="torch").classes == ("car", "truck")
    assert any("tfevents" in key for key in open_store(s3_prefix).versions())


def test_an_error_on_one_late_worker_stops_both_and_reaches_the_user_as_it_is(scenes, gate, tmp_path):
    with pytest.raises(roadsight.RoadsightError, match=r"^the second worker gave up$"):
        roadsight.train(scenes, tmp_path, num_workers=2, **TINY, model="yolov5n+second-rank-fails", blocks=gate.blocks)


def test_a_folder_that_the_workers_cannot_see_is_refused_before_the_first_step(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    run = plan_run(TrainConfig(**TINY), open_dataset(data), open_store(tmp_path), DistributedConfig())
    shutil.rmtree(data)  # as on a node that does not mount it
    with pytest.raises(roadsight.USER_ERRORS, match=f"cannot see {data}"), launching(Resources(), True) as launcher:
        complete([run], launcher)
    assert not run.store.exists(CHECKPOINT_FILE)


@pytest.mark.parametrize(
    ("resources", "cause"),
    [({"gpus": 4}, "needs 4 GPUs, and the cluster can have at most 0"), ({"num_workers": 9999}, "9999 workers need")],
)
def test_more_than_the_cluster_can_have_is_refused(scenes, tmp_path, resources, cause):
    with pytest.raises(roadsight.RoadsightError, match=cause):
        roadsight.train(scenes, tmp_path, **resources)


def test_a_lone_worker_listens_on_loopback_only_and_has_no_idle_helpers(scenes, gate, tmp_path):
    settings = TINY | {"steps": 16, "model": "yolov5n+gate", "blocks": gate.blocks, "address": "local"}
    gate.hold()
    with ThreadPoolExecutor() as pool:
        training = pool.submit(roadsight.train, scenes, tmp_path, **settings)
        (worker,) = gate.wait_for_workers(1, training.running)
        hosts = {item.laddr.ip for item in worker.net_connections() if item.status == "LISTEN"}
        actors = " ".join(row["ActorClassName"] for row in state.actors().values() if row["State"] == "ALIVE")
        gate.release()
        assert training.result().steps == 16
    assert {host.removeprefix("::ffff:") for host in hosts} == {"127.0.0.1"}
    assert "RunTrainable" in actors
    assert "TrainController" not in actors


def test_an_extended_sweep_stops_trials_by_the_earlier_scores_and_trains_equal_trials_once(scenes, gate, tmp_path):
    baseline = TINY | {"model": "yolov5n+gate", "steps": 4}
    content = {"baseline": baseline, "space": {"optimizer.name": ["adamw", "sgd"]}, "stopping": {"rungs": 1}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(content))
    sweep = load_sweep(tmp_path / "sweep.yaml", {}, {})
    with launching(Resources(), False) as launcher:
        search = Search(sweep, open_dataset(scenes), open_store(tmp_path), launcher, read_blocks(gate.blocks))
    search.add({})
    search.record(0, 0.9, is_promising=False)  # the baseline goes on all the same
    search.add({"optimizer.name": "adamw"})
    search.record(1, 0.8, is_promising=False)
    for _ in range(2):
        search.add({"optimizer.name": "sgd"})

    trials = roadsight.tune(tmp_path / "sweep.yaml", data=scenes, out=tmp_path, blocks=gate.blocks, trials=4).trials
    assert [trial.state for trial in trials] == ["finished", "stopped", "stopped", "stopped"]
    assert [trial.scores[0] for trial in trials[:2]] == [0.9, 0.8]
    assert gate.take_steps() == 4 + 2
