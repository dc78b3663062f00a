import os
import signal
import threading

import psutil
import pytest

import roadsight
from data_connectors.storage import open_store
from roadsight.training.run import CHECKPOINT_FILE
from tests.support import EXAMPLE_BLOCKS, TINY, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def cluster_processes():
    return [
        process for process in psutil.Process().children(recursive=True) if process.status() != psutil.STATUS_ZOMBIE
    ]


def test_two_workers_end_with_identical_weights_with_everything_on_s3(s3_scenes, s3_prefix, tmp_path):
    settings = TINY | {"steps": 12, "model": "song-yolov5n+spatial-gate", "blocks": EXAMPLE_BLOCKS}
    result = roadsight.train(s3_scenes, s3_prefix, num_workers=2, **settings)
    first, second = result.worker_weights
    assert first == second
    assert first != roadsight.train(s3_scenes, tmp_path, **settings).worker_weights[0]  # each saw half of a batch
    assert roadsight.load(f"{s3_prefix}/model", blocks=EXAMPLE_BLOCKS).classes == ("car", "truck")
    assert any("tfevents" in key for key in open_store(s3_prefix).versions())


def test_a_killed_worker_is_replaced_and_the_run_goes_on(scenes, tmp_path):
    def kill_a_worker():
        wait_for(lambda: list(tmp_path.rglob(CHECKPOINT_FILE)))
        worker = next(process for process in cluster_processes() if "RayTrainWorker" in " ".join(process.cmdline()))
        os.kill(worker.pid, signal.SIGKILL)
        killed.append(worker.pid)

    killed = []
    killer = threading.Thread(target=kill_a_worker)
    killer.start()
    result = roadsight.train(scenes, tmp_path, num_workers=2, **TINY | {"steps": 60})
    killer.join()
    assert killed
    assert [point.step for point in result.history] == [10, 20, 30, 40, 50, 60, 60]
    assert len(set(result.worker_weights)) == 1


def test_a_workers_error_reaches_the_user_as_it_is(scenes, tmp_path):
    with pytest.raises(roadsight.RoadsightError, match=r"^training diverged to NaN"):
        roadsight.train(scenes, tmp_path, num_workers=2, **TINY, optimizer={"name": "sgd", "learning_rate": 1e30})


@pytest.mark.parametrize(
    ("resources", "cause"),
    [({"gpus": 4}, "needs 4 GPUs, and the cluster can have at most 0"), ({"num_workers": 9999}, "9999 workers need")],
)
def test_more_than_the_cluster_can_have_is_refused(scenes, tmp_path, resources, cause):
    with pytest.raises(roadsight.RoadsightError, match=cause):
        roadsight.train(scenes, tmp_path, **resources)


def test_the_private_cluster_runs_no_process_that_probes_cloud_metadata():
    commands = [" ".join(process.cmdline()) for process in cluster_processes()]
    assert any("gcs_server" in line for line in commands)
    assert not any("dashboard/dashboard.py" in line for line in commands)
