import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from roadsight.access import is_loopback
from tests.support import is_gone, wait_for

pytestmark = pytest.mark.slow

PROGRAM = """
import atexit, json, os, signal, time
import ray
from roadsight.cluster.session import session

def hang():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    time.sleep(600)

@ray.remote(max_calls=1)
def work():
    atexit.register(hang)
    return os.environ["HOME"]

with session("local"):
    print(json.dumps(ray.get(work.remote())), flush=True)
    time.sleep(600)
"""


def test_a_private_cluster_keeps_to_itself_and_leaves_nothing_after_a_sigkill(tmp_path):
    # As for a user, Ray is not told beforehand to keep to one machine or to report nothing.
    settings = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    line = [sys.executable, "-c", PROGRAM]
    with psutil.Popen(line, env=settings | {"HOME": str(tmp_path)}, stdout=subprocess.PIPE) as driver:
        try:
            workers_home = json.loads(driver.stdout.readline())
            family = driver.children(recursive=True)
            pids = {driver.pid, *(process.pid for process in family)}
            hosts = [item.laddr.ip for item in psutil.net_connections() if item.pid in pids and item.status == "LISTEN"]
            (reporter,) = [item.environ() for item in family if "dashboard/dashboard.py" in " ".join(item.cmdline())]
            assert (Path(reporter["HOME"]) / "ray_bootstrap_config.yaml").exists()  # or it asks metadata addresses
        finally:
            driver.kill()
    assert workers_home == str(tmp_path)
    assert len(hosts) > 2
    assert all(map(is_loopback, hosts))
    assert (reporter["RAY_USAGE_STATS_ENABLED"], reporter["RAY_USAGE_STATS_REPORT_URL"]) == ("0", "")
    wait_for(lambda: all(map(is_gone, family)) and not Path(reporter["HOME"]).exists(), 30)
