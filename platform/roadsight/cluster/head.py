"""A private cluster: a child `ray start --block` on loopback, with its own environment and home folder."""

import os
import site
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from roadsight import watchdog
from roadsight.errors import RoadsightError

_RAY = (sys.executable, "-P", "-m", "ray.scripts.scripts")
_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # `ray start` posts one report even with the statistics off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray's switch for one machine: it then listens on loopback
    "RAY_worker_niceness": "0",  # by default they get a thirtieth of a core that another program wants
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "PYTHONUSERBASE": site.getuserbase(),
}
# Without Ray's dashboard nobody reads what these collect, and collecting it interrupts training.
_NO_REPORTS = {
    "RAY_enable_metrics_collection": "0",
    "RAY_event_stats": "0",
    "RAY_task_events_report_interval_ms": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "60000",
}


@contextmanager
def private_cluster(dashboard: bool) -> Iterator[str]:
    """Start a cluster for the length of the block, and give its address."""
    token = subprocess.run([*_RAY, "get-auth-token", "--generate"], capture_output=True, text=True)
    if token.returncode:
        raise RoadsightError(f"Ray has no token, and cannot make one:\n{token.stderr}")
    # Ray's sockets go here, and their paths must be short.
    parent = Path(os.environ.get("RAY_TMPDIR", "/tmp"))
    parent.mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix="ray-", dir=parent))
    (home / "ray_bootstrap_config.yaml").write_text("{}")  # without it, Ray asks cloud metadata addresses
    environment = os.environ | _ENVIRONMENT | ({} if dashboard else _NO_REPORTS)
    environment |= {"HOME": str(home), "RAY_AUTH_TOKEN": token.stdout.strip()}
    line = [*_RAY, "start", "--head", "--block", f"--temp-dir={home}", "--no-monitor"]
    line += [f"--include-dashboard={dashboard}", f"--include-log-monitor={dashboard}", *_port_options()]
    log, address = home / "start.log", home / "ray_current_cluster"
    with log.open("w") as output:
        head = subprocess.Popen(
            line, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
    ending = [sys.executable, "-P", watchdog.__file__, str(head.pid), str(home)]
    with head, subprocess.Popen(ending, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, start_new_session=True):
        while not (address.exists() and address.read_text()):
            if head.poll() is not None:
                raise RoadsightError(f"Ray did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield address.read_text().strip()


def _port_options() -> list[str]:
    """Ray's defaults are the same for every cluster on the machine. These three do not take 0 for any free port."""
    options = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    with ExitStack() as stack:
        for name in ("port", "dashboard-port", "ray-client-server-port"):
            probe = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            options.append(f"--{name}={probe.getsockname()[1]}")
    return options
