"""Start, stop and resume jobs."""

import threading
import time
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import yaml

from roadsight.api.claiming import claim
from roadsight.dashboard.job_view import JobView
from roadsight.dashboard.launch import Launch, Verb
from roadsight.dashboard.run_index import RunIndex
from roadsight.errors import RoadsightError
from roadsight.studies.experiment import DEFINITION_FILE, SYNTHETIC, Experiment
from roadsight.studies.sweep import Sweep
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.heartbeat import is_beating
from roadsight.training.launch import Resources
from roadsight.training.outputs import write_own
from roadsight.training.run import Failure

if TYPE_CHECKING:
    from roadsight.cluster.jobs import Jobs

_ENTRY_POINT = "roadsight.dashboard.job"


def verb_of(definition: Experiment) -> Verb:
    return "tune" if isinstance(definition, Sweep) else "ablate"


def as_yaml(definition: Experiment) -> str:
    """Write a study or a sweep as the file that its command takes."""
    content = definition.model_dump(mode="json", exclude_defaults=True)
    if isinstance(definition, Sweep):  # spelt out even where they are the defaults
        content["trials"] = definition.trials
        content["space"] = {
            path: values.model_dump(mode="json", exclude_defaults=True) for path, values in definition.space.items()
        }
    return yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None, width=200)


class Control:
    def __init__(self, run_index: RunIndex, registry: str) -> None:
        self._run_index, self._registry = run_index, registry
        self._lock = threading.Lock()  # two clicks must not become two jobs in one folder

    def start(self, definition: Experiment, resources: Resources) -> None:
        with self._lock:
            self.require_unused(definition.name)
            self._submit(definition.name, verb_of(definition), resources, definition)

    def require_unused(self, name: str) -> None:
        if not (out := self._run_index.store.child(name)).is_empty():
            raise RoadsightError(f"{out.address} is in use; choose another name")

    def stop(self, key: str) -> None:
        with self._lock:
            work = self._run_index.fresh_view().work(key)
            if not (work.folder.launch and work.job and work.job.is_active):
                raise RoadsightError(f"'{work.name}' is not running as a job of this dashboard's cluster")
            self._stop(key, work.folder.launch)
            self._run_index.fresh_view()

    def stop_all(self) -> None:
        for work in self._run_index.fresh_view().works.values():
            if work.folder.launch and work.job and work.job.is_active:
                self._stop(work.key, work.folder.launch)

    def resume(self, key: str) -> None:
        with self._lock:
            work = self._run_index.fresh_view().work(key)
            is_only_quiet = work.state == "interrupted" and is_beating(self._run_index.store.child(key))
            if work.is_active or is_only_quiet or (work.job and work.job.is_active):
                raise RoadsightError(f"'{work.name}' is still running")
            launch, experiment = work.folder.launch, work.experiment
            if experiment:  # not the file that it was started from: the command line may have changed the work since
                definition = experiment.sweep if isinstance(experiment, SweepResult) else experiment.study
                if _is_relative(definition.data or ""):
                    definition = definition.model_copy(update={"data": experiment.data.source})
                self._submit(key, verb_of(definition), _resources(work), definition)
            elif launch:
                self._submit(key, launch.verb, launch.resources, None)
            else:
                raise RoadsightError("plain training is resumed by repeating its `roadsight train` command")

    def _submit(self, key: str, verb: Verb, resources: Resources, definition: Experiment | None) -> None:
        jobs, out = self._jobs(), self._run_index.store.child(key)
        if definition:
            claim(out, [DEFINITION_FILE], [Launch])
            write_own(out, DEFINITION_FILE, as_yaml(definition).encode())
        name = f"roadsight-{uuid.uuid4().hex[:12]}"
        launch = Launch(job=name, verb=verb, resources=resources, registry=self._registry, started=time.time())
        launch.save(out)
        try:
            jobs.submit(name, _ENTRY_POINT, out.address)
        except RoadsightError as error:  # its page names the cause, and offers another try
            launch.end(out, Failure.of(error))
        self._run_index.fresh_view()

    def _stop(self, key: str, launch: Launch) -> None:
        self._jobs().stop(launch.job)
        launch.end(self._run_index.store.child(key))

    def _jobs(self) -> Jobs:
        if self._run_index.jobs is None:
            raise RoadsightError("this dashboard was started with --no-ray, so it starts and stops nothing")
        return self._run_index.jobs


def _is_relative(data: str) -> bool:
    return data != SYNTHETIC and "://" not in data and not Path(data).is_absolute()


def _resources(work: JobView) -> Resources:
    """Those that its runs had: on others they would be other runs."""
    configs = (entry.run.plan.distributed for entry in work.entries if entry.run and entry.run.plan)
    if distributed := next(configs, None):
        return Resources(
            num_workers=distributed.workers, gpus=distributed.workers if distributed.device == "cuda" else 0
        )
    return work.folder.launch.resources if work.folder.launch else Resources()
