"""Repeat a run."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

from data_connectors.storage import Address, open_store
from roadsight.api.inputs import open_data, read_blocks
from roadsight.api.launching import open_output, read_resources
from roadsight.api.training import train_planned
from roadsight.errors import RoadsightError

if TYPE_CHECKING:
    from data_connectors.storage import Store
    from roadsight.training.following import OnProgress
    from roadsight.training.repeating import Rerun


def rerun(
    run: Address,
    out: Address | None = None,
    *,
    data: Address | None = None,
    weights: Address | None = None,
    blocks: Address | None = None,
    gpus: int | None = None,
    address: str | None = None,
    on_progress: OnProgress | None = None,
) -> Rerun:
    """Train a run again from its record, and say what differs now. The original is left as it is.

    Args:
        run: The run's folder, the DIR that it was trained in, or that DIR's model.
        out: Where the repeat goes. By default the next free `DIR/reruns/N`.
        data: Where the dataset is, if it has moved.
        weights: Where the starting weights are, if they have moved.
        blocks: A Python file of your own blocks, for a model that uses them. It is run as code.
        gpus: GPUs in all, one for each worker. 0 trains on CPUs.
        address: A Ray cluster to join: "HOST:PORT" or "auto".
        on_progress: Called with a run's `Progress` as it trains.
    """
    from roadsight.training.config import TrainConfig
    from roadsight.training.repeating import compare, find_run, plan_again
    from roadsight.training.run import RunPlan

    folder = find_run(open_store(run))
    then, block_file = RunPlan.load(folder), read_blocks(blocks)
    if weights and not then.config.weights:
        raise RoadsightError("the run had no starting weights")
    config = TrainConfig(**dict(then.config) | {"weights": weights or then.config.weights, "mlflow": None})
    workers = then.distributed.workers
    on_gpus = workers * (then.distributed.device == "cuda")
    resources = read_resources(num_workers=workers, gpus=on_gpus if gpus is None else gpus, address=address)
    dataset, store = open_data(data or then.data.source, then.data.format), open_output(out or _next_free(folder))
    if folder.address.rpartition("/")[0] == store.locate("runs"):
        raise RoadsightError(f"{store.address} holds the original run; choose another --out")
    repeat, result = train_planned(
        lambda distributed: plan_again(folder, config, dataset, store, distributed, block_file), resources, on_progress
    )
    return compare(folder, repeat, result)


def _next_free(folder: Store) -> str:
    """One that was interrupted counts as free, so that the same command resumes it."""
    out = open_store(folder.address.rpartition("/runs/")[0] or folder.address)
    names = (f"reruns/{number}" for number in itertools.count(1))
    return out.locate(next(name for name in names if not out.exists(f"{name}/model/model.json")))
