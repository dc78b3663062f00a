"""A recent view of the run store and of Ray's jobs, which all pages share."""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, NamedTuple

from data_connectors.storage import Store
from roadsight.dashboard.folders import RunFiles, Scanner
from roadsight.dashboard.forecast import Forecaster
from roadsight.dashboard.job_view import JobView
from roadsight.errors import USER_ERRORS, RoadsightError

if TYPE_CHECKING:
    from roadsight.cluster.jobs import Jobs, JobState

_PATIENCE_SECONDS = 0.3  # a page waits for a scan that is this quick, and otherwise shows the one before
_REST_PER_SCAN, MAX_REST_SECONDS = 4, 5  # so that scanning a large store does not fill a core


class View(NamedTuple):
    works: dict[str, JobView]  # the latest first
    runs: dict[str, RunFiles]
    seconds_left: dict[str, float]  # of running work
    fault: str | None = None

    def work(self, key: str) -> JobView:
        if key not in self.works:
            raise NotFoundError(f"the run store holds no job '{key}'")
        return self.works[key]

    def run(self, key: str) -> RunFiles:
        if key not in self.runs:
            raise NotFoundError(f"the run store holds no run '{key}'")
        return self.runs[key]


class NotFoundError(RoadsightError):
    pass


class RunIndex:
    """Scans only while somebody is looking."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.jobs: Jobs | None = None
        self._scanner, self._view, self._next_scan = Scanner(store), View({}, {}, {}), 0.0
        self._forecaster, self._scan_seconds = Forecaster(), 0.0
        self._states: dict[str, JobState] = {}
        self._thread, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._scanning: Future[None] = self._thread.submit(self._scan)

    def view(self) -> View:
        with self._lock:
            if self._scanning.done() and time.monotonic() >= self._next_scan:
                self._scanning = self._thread.submit(self._scan)
                patience = _PATIENCE_SECONDS if self._scan_seconds < _PATIENCE_SECONDS else 0
            else:
                patience = 0
            scanning = self._scanning
        if wait([scanning], patience).done:
            scanning.result()
        return self._view

    def fresh_view(self) -> View:
        """One that has seen all that was written before this call."""
        self._thread.submit(self._scan).result()
        return self._view

    def _scan(self) -> None:
        started, fault = time.monotonic(), None
        try:  # first, so that the files of a job that has ended are its last
            self._states = self.jobs.states() if self.jobs else {}
        except RoadsightError as error:
            fault = str(error)
        try:
            self._view = self._read()._replace(fault=fault)
        except USER_ERRORS as error:
            self._view = self._view._replace(fault=str(error))
        self._scan_seconds = time.monotonic() - started
        self._next_scan = time.monotonic() + min(_REST_PER_SCAN * self._scan_seconds, MAX_REST_SECONDS)

    def _read(self) -> View:
        own_name = self.store.address.rpartition("/")[2]
        works = []
        for key, folder in self._scanner.scan().items():
            ray_state = self._states.get(folder.launch.job) if folder.launch else None
            works.append(JobView(key, key or own_name, folder, ray_state))
        works.sort(key=lambda work: (not work.is_active, -work.updated))
        runs = {run.key: run for work in works for run in work.folder.runs.values() if run.plan}
        return View({work.key: work for work in works}, runs, self._forecaster.seconds_left(works))
