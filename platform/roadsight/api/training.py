"""Train one model."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_connectors.storage import Address, Store, open_store
from roadsight.api.inputs import open_data, read_blocks
from roadsight.errors import RoadsightError

if TYPE_CHECKING:
    from roadsight.studies.results import StudyResult
    from roadsight.training.config import TrainConfig
    from roadsight.training.launch import Launcher, OnProgress, Resources
    from roadsight.training.run import Run, RunResult

_log = logging.getLogger(__name__)


def train(
    data: Address,
    out: Address,
    *,
    config: Address | None = None,
    format: str | None = None,
    blocks: Address | None = None,
    num_workers: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    on_progress: OnProgress | None = None,
    **settings: Any,
) -> RunResult:
    """Train one model and write it to `out/model`. The same call resumes or reuses the same run.

    `settings` are the keys of a config file, and win over those in `config`. Ray is used for more than one
    worker, for an `address`, and inside a Ray job.
    """
    from model_defs.catalog import resolve
    from roadsight.training.launch import complete
    from roadsight.training.planning import plan_run
    from roadsight.training.run import publish

    checked = _config(config, settings)
    block_file = read_blocks(blocks)
    resolve(checked.model_name, block_file.blocks)
    resources = _resources(num_workers=num_workers, gpus=gpus, address=address)
    dataset, store = open_data(data, format), _output(out)
    use_ray = resources.workers > 1 or bool(address) or "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    with _launcher(resources, use_ray) as launcher:
        (result,) = complete([plan_run(checked, dataset, store, launcher.team, block_file)], launcher, on_progress)
    return result.model_copy(update={"model": publish(result, store)})


def plan(data: Address, *, config: Address | None = None, format: str | None = None, **settings: Any) -> Run:
    """The run that `train` would start on one CPU, with every automatic choice made. Nothing is written."""
    from roadsight.training.planning import plan_run
    from roadsight.training.run import Team

    return plan_run(_config(config, settings), open_data(data, format), open_store("runs"), Team())


def ablate(
    study: Address = "demo",
    *,
    data: Address | None = None,
    out: Address | None = None,
    format: str | None = None,
    blocks: Address | None = None,
    changes: Sequence[str] | None = None,
    seeds: Sequence[int] | None = None,
    num_workers: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    runs_per_gpu: int | None = None,
    use_ray: bool = True,
    on_progress: OnProgress | None = None,
    **baseline: Any,
) -> StudyResult:
    """Run a built-in study or a study file. Writes a table, a report and the winner's model to `out`.

    `baseline` holds training settings that replace the study's own.
    """
    from data_connectors.synthetic import Scenes, generate
    from roadsight.reports.study_report import write_report
    from roadsight.studies.runner import run_study
    from roadsight.studies.study import SYNTHETIC, load_study

    given = {"data": data and os.fspath(data), "format": format, "changes": changes, "seeds": seeds}
    checked = load_study(study, {key: value for key, value in given.items() if value is not None}, baseline)
    block_file = read_blocks(blocks)
    checked.rows(blocks=block_file)
    if checked.data is None:
        raise RoadsightError(f"the study '{checked.name}' names no data; give --data")
    resources = _resources(num_workers=num_workers, gpus=gpus, address=address, runs_per_gpu=runs_per_gpu)
    store = _output(out or f"runs/{checked.name}")
    source = checked.data
    if source == SYNTHETIC and not (data and Path(data).is_dir()):
        generate(store.child(SYNTHETIC), Scenes())
        source = store.locate(SYNTHETIC)
    dataset = open_data(source, checked.format)
    with _launcher(resources, use_ray) as launcher:
        result = run_study(checked, dataset, store, launcher, block_file, on_progress)
    write_report(result, store)
    return result


def _config(file: Address | None, settings: dict[str, Any]) -> TrainConfig:
    from roadsight.documents import read_settings, validate
    from roadsight.training.config import TrainConfig, override
    from roadsight.training.planning import read_start

    config = validate(TrainConfig, override(read_settings(file) if file else {}, settings), file or "settings")
    if config.weights and "model" not in config.model_fields_set:
        return config.model_copy(update={"model": read_start(config.weights).card.blueprint.name})
    return config


def _output(out: Address) -> Store:
    from roadsight.training.run import require_replaceable_model

    store = open_store(out)
    # A job sent with --working-dir runs in a copy that Ray deletes afterwards, results and all.
    _, in_job_copy, inside = store.address.partition("/runtime_resources/working_dir_files/")
    if in_job_copy:
        store = open_store(Path.home() / "roadsight" / inside.partition("/")[2])
        _log.warning("Ray deletes this job's working directory, so the results go to %s", store.address)
    require_replaceable_model(store)
    return store


def _resources(**given: Any) -> Resources:
    from roadsight.documents import validate
    from roadsight.training.launch import Resources

    return validate(Resources, given, "resources")


@contextmanager
def _launcher(resources: Resources, use_ray: bool) -> Iterator[Launcher]:
    if use_ray:
        from roadsight.cluster.session import session
        from roadsight.cluster.training import OnRay

        with session(resources.address):
            yield OnRay(resources)
    elif resources.workers > 1 or resources.address:
        raise RoadsightError("several workers, or an address, need Ray; leave out --no-ray")
    else:
        from roadsight.training.launch import InProcess

        yield InProcess(resources)
