"""What makes two runs the same, and so names a run's folder."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from data_connectors.dataset import Dataset
from data_connectors.errors import MissingFileError
from data_connectors.storage import Store
from roadsight.documents import dotted_items
from roadsight.errors import RoadsightError
from roadsight.training.run import RunPlan, run_store

# Raised by hand when a change to training gives other weights for the same plan. Earlier runs are then not reused.
TRAINING_VERSION = 1

# The path of each setting or spec field that came after 0.1.0, with the value at which it changes nothing.
# At that value it is no part of a key.
_NEUTRAL: dict[str, Any] = {}

# What the plan holds in another form, and what has no bearing on the weights.
_NOT_DECISIVE = {"weights", "mlflow", "epochs", "steps", "batch", "recipe"}

_other_names: WeakKeyDictionary[Store, dict[str, str]] = WeakKeyDictionary()


def identity(plan: RunPlan) -> dict[str, Any]:
    """All that decides a run's weights, by dotted path."""
    settings = plan.config.model_dump(mode="json", exclude=_NOT_DECISIVE)
    del settings["labels"]["keep_leaks"]  # the fingerprint shows which images it keeps
    optimizer = plan.config.optimizer
    settings["optimizer"] |= {"learning_rate": optimizer.peak_rate, "weight_decay": optimizer.decay}
    parts = {
        "training_version": plan.training_version,
        "data": plan.data.fingerprint,
        "start": plan.start.sha256 if plan.start else None,
        "blocks": plan.blocks,
        "config": settings,
        "detector": plan.detector.model_dump(mode="json"),
        "input": plan.input_config.model_dump(mode="json"),
        "sampler": plan.sampler.model_dump(mode="json"),
        "distributed": plan.distributed.model_dump(mode="json"),
        "batch": plan.batch,
        "steps": plan.steps,
    }
    return {path: value for path, value in dotted_items(parts) if path not in _NEUTRAL or value != _NEUTRAL[path]}


def run_key(plan: RunPlan) -> str:
    return hashlib.sha256(json.dumps(identity(plan), sort_keys=True).encode()).hexdigest()[:16]


def run_name(plan: RunPlan, dataset: Dataset, out: Store) -> str:
    """The plan's key, unless `out` has the same run under the name that 0.1.0 gave it."""
    key = run_key(plan)
    if run_store(out, key).exists(RunPlan.FILE) or not (names := _runs_with_other_names(out)):
        return key
    data = plan.data.model_copy(update={"fingerprint": _fingerprint_of_version_1(dataset)})
    return names.get(key) or names.get(run_key(plan.model_copy(update={"data": data})), key)


def has_same_data(stored: RunPlan, plan: RunPlan, dataset: Dataset) -> bool:
    """Whether a stored plan, perhaps of 0.1.0, was made for the data that `plan` was made for."""
    return stored.data.fingerprint in (plan.data.fingerprint, _fingerprint_of_version_1(dataset))


def _runs_with_other_names(out: Store) -> dict[str, str]:
    """Their names, by their keys."""
    if out not in _other_names:
        keys = {name: run_key(plan) for name, plan in _plans_in(out)}
        _other_names[out] = {key: name for name, key in keys.items() if key != name}
    return _other_names[out]


def _plans_in(out: Store) -> list[tuple[str, RunPlan]]:
    def read(name: str) -> tuple[str, RunPlan] | None:
        with suppress(RoadsightError):  # a damaged plan, or a later release's, is no run to go on with
            return name, RunPlan.load(run_store(out, name))
        return None

    try:
        paths = [key.split("/") for key in sorted(out.child("runs").versions())]
    except MissingFileError:
        return []
    return list(filter(None, out.map(read, [path[0] for path in paths if path[1:] == [RunPlan.FILE]])))


def _fingerprint_of_version_1(dataset: Dataset) -> str:
    """It went by modification times, and did not tell difficult objects from other ignored ones."""
    columns = replace(dataset.columns, difficult=np.zeros_like(dataset.columns.difficult))
    return replace(dataset, columns=columns).fingerprint()
