"""Train one model."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from data_connectors.storage import Address, open_store
from roadsight.api.inputs import open_data, read_blocks
from roadsight.api.launching import launching, open_output, read_resources

if TYPE_CHECKING:
    from roadsight.training.callbacks.base import Callback
    from roadsight.training.config import TrainConfig
    from roadsight.training.following import OnProgress
    from roadsight.training.launch import Resources
    from roadsight.training.run import DistributedConfig, Run, RunResult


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
    callbacks: Sequence[Callback] = (),
    **settings: Any,
) -> RunResult:
    """Train one model. The same call resumes an interrupted run, or reuses a finished one.

    Ray is used for more than one worker, for an `address`, and inside a Ray job.

    Args:
        data: The labelled dataset: a folder, a file that describes one, or an S3 prefix.
        out: The folder or S3 prefix for the run. The model goes to `out/model`.
        config: A YAML file of training settings.
        format: The labels' format, such as "coco". By default it is recognised.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
        num_workers: How many workers train one run together.
        gpus: GPUs in all, one for each worker. 0 trains on CPUs.
        address: A Ray cluster to join: "HOST:PORT" or "auto".
        on_progress: Called with a run's `Progress` as it trains.
        callbacks: Your own `Callback`s. They are called on the first worker, which on Ray has copies of them.
        **settings: Keys of a config file, such as `model` and `epochs`. They win over those in `config`.
    """
    from roadsight.training.planning import plan_run

    checked = _config(config, settings)
    block_file = read_blocks(blocks)
    checked.spec(block_file)
    resources = read_resources(num_workers=num_workers, gpus=gpus, address=address)
    dataset, store = open_data(data, format), open_output(out)

    def planned(distributed: DistributedConfig) -> Run:
        return replace(plan_run(checked, dataset, store, distributed, block_file), callbacks=callbacks)

    return train_planned(planned, resources, on_progress)[1]


def train_planned(
    planned: Callable[[DistributedConfig], Run], resources: Resources, on_progress: OnProgress | None
) -> tuple[Run, RunResult]:
    """Plan a run for the workers that `resources` gives, train it, and publish its model."""
    from roadsight.training.launch import complete
    from roadsight.training.publishing import publish
    from roadsight.training.run import Failure

    use_ray = resources.workers > 1 or bool(resources.address) or "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    with launching(resources, use_ray) as launcher:
        run = planned(launcher.distributed)
        (result,) = complete([run], launcher, on_progress)
    if isinstance(result, Failure):
        raise result.error()
    return run, result.model_copy(update={"model": publish(result, run.out)})


def plan(data: Address, *, config: Address | None = None, format: str | None = None, **settings: Any) -> Run:
    """The run that `train` would start on one CPU, with every automatic choice made. Nothing is written."""
    from roadsight.training.planning import plan_run
    from roadsight.training.run import DistributedConfig

    return plan_run(_config(config, settings), open_data(data, format), open_store("runs"), DistributedConfig())


def _config(file: Address | None, settings: dict[str, Any]) -> TrainConfig:
    from roadsight.documents import read_settings, validate
    from roadsight.training.config import TrainConfig, override
    from roadsight.training.planning import read_start

    config = validate(TrainConfig, override(read_settings(file) if file else {}, settings), file or "settings")
    if config.weights and "model" not in config.model_fields_set:
        return config.model_copy(update={"model": read_start(config.weights).card.detector.name})
    return config
