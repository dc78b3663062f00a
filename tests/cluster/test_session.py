import atexit
import os
import signal
import time

import psutil
import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slow


def test_a_worker_that_hangs_as_it_exits_does_not_outlive_the_private_cluster(tmp_path):
    import ray

    from roadsight.cluster.session import session

    def hang():
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        (tmp_path / "hung").touch()
        time.sleep(60)

    @ray.remote(max_calls=1)
    def work():
        atexit.register(hang)
        return os.getpid()

    with session("local"):
        worker = psutil.Process(ray.get(work.remote()))
        wait_for((tmp_path / "hung").exists, 30)
    psutil.wait_procs([worker], timeout=10)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
