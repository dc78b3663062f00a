"""Ablations and sweeps."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from data_connectors.storage import Address, Store
from roadsight.api.inputs import open_data, read_blocks
from roadsight.api.launching import launching, launching_on_ray, open_output, read_resources
from roadsight.errors import RoadsightError

if TYPE_CHECKING:
    from data_connectors.dataset import Dataset
    from model_defs.user_blocks import BlockFile
    from roadsight.registry.catalog import Registry
    from roadsight.studies.experiment import Experiment
    from roadsight.studies.results import StudyResult
    from roadsight.studies.sweep_state import SweepResult
    from roadsight.training.following import OnProgress

_log = logging.getLogger(__name__)

_PRESENT = "present model"


def ablate(
    study: Address = "demo",
    *,
    data: Address | None = None,
    out: Address | None = None,
    format: str | None = None,
    blocks: Address | None = None,
    changes: Sequence[str] | None = None,
    design: str | None = None,
    seeds: Sequence[int] | None = None,
    predictions: Address | None = None,
    max_latency_ms: float | None = None,
    margin: float | None = None,
    promote: str | None = None,
    registry: Address | None = None,
    num_workers: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    runs_per_gpu: int | None = None,
    use_ray: bool = True,
    on_progress: OnProgress | None = None,
    **baseline: Any,
) -> StudyResult:
    """Train a baseline and changes to it, and say which gains are real.

    Writes tables, a report and the winner's model. The same call resumes the study. An argument that is given replaces
    the study's own key of that name.

    Args:
        study: A YAML file, or the name of a built-in study.
        data: The labelled dataset.
        out: The folder or S3 prefix for all results. By default runs/ and the study's name.
        format: The labels' format, such as "coco". By default it is recognised.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
        changes: The changes to try, such as `["p2", "p2+eiou"]`.
        design: "one-at-a-time", "cumulative", "leave-one-out" or "factorial".
        seeds: The seeds on which each row is trained.
        predictions: A JSON Lines file of your present model's predictions on val, as one more row.
        max_latency_ms: No slower row can win.
        margin: The fraction of the best AP that a cheaper winner may lose.
        promote: A name in the registry. The winner becomes its live version, unless that one is better.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
        num_workers: How many workers train one run together.
        gpus: GPUs in all, one for each worker. 0 trains on CPUs.
        address: A Ray cluster to join: "HOST:PORT" or "auto".
        runs_per_gpu: How many runs train side by side on one GPU.
        use_ray: If false, the rows are trained in this process.
        on_progress: Called with a run's `Progress` as it trains.
        **baseline: Training settings that replace the study's own, such as `epochs`.
    """
    from roadsight.api.claiming import claim
    from roadsight.reports.study_report import write_report
    from roadsight.studies.experiment import STUDY_FILES
    from roadsight.studies.results import StudyPlan, StudyResult
    from roadsight.studies.runner import run_study
    from roadsight.studies.study import load_study
    from roadsight.training.heartbeat import beating

    given = _given(data=data, format=format, promote=promote, changes=changes, design=design, seeds=seeds)
    given |= _given(max_latency_ms=max_latency_ms, predictions=predictions and {_PRESENT: os.fspath(predictions)})
    checked = load_study(study, given | _given(margin=margin), baseline)
    block_file = read_blocks(blocks)
    checked.rows(blocks=block_file)
    resources = read_resources(num_workers=num_workers, gpus=gpus, address=address, runs_per_gpu=runs_per_gpu)
    catalog = _registry(checked, registry)
    dataset, store = _open(checked, data, out)
    claim(store, STUDY_FILES, [StudyPlan, StudyResult])
    with beating(store), launching(resources, use_ray) as launcher:
        result = run_study(checked, dataset, store, launcher, block_file, on_progress)
    write_report(result, dataset, store)
    return _promoted(result, checked.promote, catalog, dataset, block_file, store)


def tune(
    sweep: Address = "default",
    *,
    data: Address | None = None,
    out: Address | None = None,
    format: str | None = None,
    blocks: Address | None = None,
    trials: int | None = None,
    promote: str | None = None,
    registry: Address | None = None,
    num_workers: int | None = None,
    gpus: int | None = None,
    address: str | None = None,
    runs_per_gpu: int | None = None,
    **baseline: Any,
) -> SweepResult:
    """Search training settings with Ray Tune.

    Writes a report, the best settings and their model. The same call resumes the sweep, and one with more `trials`
    extends it.

    Args:
        sweep: A YAML file, or "default", "anchors" or "demo".
        data: The labelled dataset, in the place of the sweep's own.
        out: The folder or S3 prefix for all results. By default runs/ and the sweep's name.
        format: The labels' format, such as "coco". By default it is recognised.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
        trials: How many in all, the baseline among them.
        promote: A name in the registry. The winner becomes its live version, unless that one is better.
        registry: The registry's folder or S3 prefix. By default $ROADSIGHT_REGISTRY, or ./registry.
        num_workers: How many workers train one run together.
        gpus: GPUs in all, one for each worker. 0 trains on CPUs.
        address: A Ray cluster to join: "HOST:PORT" or "auto".
        runs_per_gpu: How many runs train side by side on one GPU.
        **baseline: Training settings that replace the sweep's own. A length is that of one trial.
    """
    from roadsight.api.claiming import claim
    from roadsight.studies.experiment import SWEEP_FILES
    from roadsight.studies.sweep import load_sweep
    from roadsight.studies.sweep_state import SweepResult

    checked = load_sweep(sweep, _given(data=data, format=format, promote=promote, trials=trials), baseline)
    block_file = read_blocks(blocks)
    checked.check(block_file)
    resources = read_resources(num_workers=num_workers, gpus=gpus, address=address, runs_per_gpu=runs_per_gpu)
    catalog = _registry(checked, registry)
    dataset, store = _open(checked, data, out)
    claim(store, SWEEP_FILES, [SweepResult])

    from roadsight.cluster.tuning import run_trials
    from roadsight.studies.sampling import Sampling
    from roadsight.studies.search import Search
    from roadsight.training.heartbeat import beating

    with beating(store), launching_on_ray(resources) as launcher:
        search = Search(checked, dataset, store, launcher, block_file)
        if search.trials_left:
            run_trials(search, launcher)
    result = search.conclude(Sampling(search.state).importance())

    from roadsight.reports.sweep_report import write_sweep_report

    write_sweep_report(result, store)
    return _promoted(result, checked.promote, catalog, dataset, block_file, store)


def _given(**options: Any) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value is not None}
    return {key: os.fspath(value) if isinstance(value, os.PathLike) else value for key, value in given.items()}


def _open(experiment: Experiment, data: Address | None, out: Address | None) -> tuple[Dataset, Store]:
    from data_connectors.synthetic import Scenes, generate
    from roadsight.studies.experiment import SYNTHETIC

    if (source := experiment.data) is None:
        raise RoadsightError(f"'{experiment.name}' names no data; give --data")
    store = open_output(out or f"runs/{experiment.name}")
    if source == SYNTHETIC and not (data and Path(data).is_dir()):
        generate(store.child(SYNTHETIC), Scenes())
        source = store.locate(SYNTHETIC)
    return open_data(source, experiment.format), store


def _registry(experiment: Experiment, address: Address | None) -> Registry | None:
    from roadsight.api.promotion import open_registry

    return open_registry(address, experiment.promote) if experiment.promote else None


def _promoted[R: (StudyResult, SweepResult)](
    result: R, name: str | None, registry: Registry | None, dataset: Dataset, blocks: BlockFile, out: Store
) -> R:
    from roadsight.api.promotion import promote_winner

    if not (result.model and name and registry):
        return result
    promotion = promote_winner(result.model, name, registry, dataset, blocks)
    if not promotion.is_live:
        _log.warning("%s@live stays as it was: %s", name, promotion.reason)
    result = result.model_copy(update={"promotion": promotion})
    result.save(out)
    return result
