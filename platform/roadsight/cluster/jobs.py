"""Run a module of ours through the Ray Jobs API."""

import json
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import ray
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from roadsight.cluster import internals
from roadsight.cluster.session import own_home, session
from roadsight.errors import RoadsightError

_ARGUMENT = "roadsight"  # a key of a job's metadata
_ADDRESS = "RAY_API_SERVER_ADDRESS"
_ANSWER_SECONDS = 60


class JobState(NamedTuple):
    status: str  # PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED
    message: str
    ended: float | None  # in seconds since 1970

    @property
    def is_active(self) -> bool:
        return self.status in ("PENDING", "RUNNING")


class Jobs:
    def __init__(self, url: str, python: str = "python", ends_with_us: bool = False) -> None:
        """`python` is a shell line that starts the head's interpreter."""
        self.url, self.ends_with_us, self._python = url.rstrip("/"), ends_with_us, python
        with _address_set(url), self._ask():
            self._client = JobSubmissionClient(url)
        internals.limit_requests(self._client, _ANSWER_SECONDS)

    def submit(self, job: str, module: str, argument: str) -> None:
        """An entrypoint is a shell line, so the argument travels apart from it: see `own_argument`."""
        with self._ask():
            self._client.submit_job(
                entrypoint=f"{self._python} -P -m {module}",
                submission_id=job,
                metadata={_ARGUMENT: argument},
                runtime_env=own_home() if self.ends_with_us else None,
            )

    def stop(self, job: str) -> None:
        with self._ask():
            self._client.stop_job(job)

    def states(self) -> dict[str, JobState]:
        with self._ask():
            return {
                job.submission_id: JobState(job.status.value, job.message or "", job.end_time and job.end_time / 1000)
                for job in self._client.list_jobs()
                if job.submission_id
            }

    def page(self, job: str) -> str:
        """Where Ray's dashboard shows the job's logs and resources."""
        return f"{self.url}/#/jobs/{job}"

    @contextmanager
    def _ask(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
            raise RoadsightError(f"the Ray Jobs API at {self.url} failed: {' '.join(str(error).split())}") from error


@contextmanager
def _address_set(url: str) -> Iterator[None]:
    """The client lets the environment win over the address that it is given."""
    earlier = os.environ.get(_ADDRESS, "")  # empty counts as unset
    os.environ[_ADDRESS] = url
    try:
        yield
    finally:
        os.environ[_ADDRESS] = earlier


def own_argument() -> str:
    """Inside a job: what `submit` was given."""
    return json.loads(os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"])["metadata"][_ARGUMENT]


@contextmanager
def open_jobs(address: str | None) -> Iterator[Jobs]:
    """`address` is the URL of a cluster's dashboard, or whatever `session` takes."""
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address.startswith(("http://", "https://")):
        yield Jobs(address)
        return
    with session(address, takes_jobs=True):
        if not (url := internals.dashboard_url()):
            raise RoadsightError(f"the Ray cluster at {address} has no dashboard, and so takes no jobs")
        # Where a machine has several clusters, Ray would point the job at any of them.
        head = f"RAY_ADDRESS={shlex.quote(ray.get_runtime_context().gcs_address)}"
        python = shlex.quote(sys.executable) if address == "local" else "python"
        yield Jobs(f"http://{url}", f"{head} {python}", ends_with_us=address == "local")
