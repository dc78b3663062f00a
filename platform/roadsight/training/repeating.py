"""Repeat a run from its own record, and say what has changed since."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from data_connectors.dataset import Dataset
from data_connectors.storage import Store, open_store
from model_defs.user_blocks import BlockFile
from roadsight.documents import Frozen, dotted_items
from roadsight.errors import RoadsightError
from roadsight.inference.card import ModelCard
from roadsight.training.config import TrainConfig
from roadsight.training.identity import has_same_data, identity
from roadsight.training.planning import named, plan_run
from roadsight.training.run import Calibration, DistributedConfig, Run, RunPlan, RunResult, run_store


class Difference(Frozen):
    what: str
    then: Any
    now: Any


class Rerun(Frozen):
    """A repeated run beside the original, which has no result if it never finished."""

    result: RunResult = Field(repr=False)
    original: RunResult | None = Field(repr=False)
    same_weights: bool | None
    differences: tuple[Difference, ...]


def find_run(address: Store) -> Store:
    """The folder of a run, given that folder, a MODEL in its DIR, or that DIR."""
    if address.exists(RunPlan.FILE):
        return address
    parent = open_store(address.address.rstrip("/").rpartition("/")[0] or "/")
    for out, model in ((address, address.child("model")), (parent, address)):
        card = ModelCard.find(model)
        if card and card.lineage:
            for folder in (run_store(out, card.lineage.run), out):
                if folder.exists(RunPlan.FILE):
                    return folder
    raise RoadsightError(f"no run at {address.address}; give DIR, DIR/model or DIR/runs/NAME")


def plan_again(
    folder: Store, config: TrainConfig, dataset: Dataset, out: Store, distributed: DistributedConfig, blocks: BlockFile
) -> Run:
    """The run in `folder`, with its own automatic choices and length in the place of today's."""
    then = RunPlan.load(folder)
    run = plan_run(config, dataset, out, distributed, blocks)
    if run.plan.detector.classes != then.detector.classes:
        classes, now = (", ".join(plan.detector.classes) for plan in (then, run.plan))
        raise RoadsightError(f"the run learnt {classes}, and {dataset.store.address} now has {now}")
    choices = {name: getattr(then, name) for name in ("detector", "input_config", "sampler", "batch", "steps")}
    if calibration := Calibration.find(folder):
        choices["steps"] = calibration.steps
    original = RunResult.find(folder)
    return named(replace(run, plan=run.plan.model_copy(update=choices), threads=original.threads if original else None))


def compare(folder: Store, run: Run, result: RunResult) -> Rerun:
    then, original = RunPlan.load(folder), RunResult.find(folder)
    before, after = _facts(then, original), _facts(RunPlan.load(run.store), result)  # a finished repeat is reused
    if has_same_data(then, run.plan, run.dataset):
        del before["data"]
    differences = [
        Difference(what=what, then=value, now=after.get(what))
        for what, value in before.items()
        if value is not None and value != after.get(what)
    ]
    same_weights = original.worker_weights[0] == result.worker_weights[0] if original else None
    return Rerun(result=result, original=original, same_weights=same_weights, differences=tuple(differences))


def _facts(plan: RunPlan, result: RunResult | None) -> dict[str, Any]:
    software = {"code": plan.code, "commit": plan.commit, "versions": plan.versions}
    return identity(plan) | dict(dotted_items(software)) | {"threads": result.threads if result else None}
