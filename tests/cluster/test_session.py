import psutil
import pytest

pytestmark = pytest.mark.slow


def test_a_worker_that_hangs_does_not_outlive_the_private_cluster():
    import ray

    from roadsight.cluster.session import session

    with session("local"):
        worker = psutil.Process(ray.get(ray.remote(lambda: psutil.Process().pid).remote()))
        worker.suspend()
    psutil.wait_procs([worker], timeout=10)
    assert not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE
