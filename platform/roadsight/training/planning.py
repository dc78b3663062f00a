"""Turn settings and a dataset into a named run."""

import functools
import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import data_connectors
import model_defs
from data_connectors.dataset import Dataset, Record
from data_connectors.framing import Framing, fit_windows, object_sizes, whole_frames
from data_connectors.storage import Store
from model_defs.anchors import coco_anchors, fit_anchors
from model_defs.catalog import resolve
from model_defs.spec import ANCHORS_PER_LEVEL, ModelSpec
from roadsight.documents import validate
from roadsight.errors import RoadsightError
from roadsight.inference.card import Blueprint, DataOrigin
from roadsight.training.config import TrainConfig
from roadsight.training.run import Run, RunPlan, Team

_PIXELS_PER_STEP = 16 * 256 * 256
_FEWEST_IN_BATCH, _MOST_IN_BATCH = 4, 16
_DEFAULT_EPOCHS, _FEWEST_DEFAULT_STEPS = 100, 1000


def plan_run(config: TrainConfig, dataset: Dataset, out: Store, team: Team) -> Run:
    spec = resolve(config.model)
    dataset = dataset.with_classes(_class_names(config.classes, dataset))
    records = dataset.split("train")
    for split in ("train", "val"):
        if not any(len(record.objects) for record in dataset.split(split)):
            wanted = f" of {', '.join(dataset.classes)}" if dataset.classes else ""
            raise RoadsightError(f"the {split} split of {dataset.store.address} has no labelled boxes{wanted}")

    if config.recipe == "frames" and config.image_size:
        framing = whole_frames(config.image_size)
    else:
        framing = fit_windows(records, config.image_size, config.window)
    batch = config.batch or _batch_for(framing)
    if batch < team.workers:
        raise RoadsightError(f"a batch of {batch} cannot be shared by {team.workers} workers; raise --batch")

    blueprint = {
        "name": config.model,
        "spec": spec,
        "classes": dataset.classes,
        "anchors": _anchors(config, spec, records, framing),
        "scaling": framing.scaling,
        "context": max(framing.width, framing.height),
    }
    plan = RunPlan(
        config=config,
        blueprint=validate(Blueprint, blueprint, "settings"),
        framing=framing,
        batch=batch,
        steps=_steps(config, len(records) / batch),
        team=team,
        data=DataOrigin(
            address=dataset.store.address,
            format=dataset.format,
            fingerprint=dataset.fingerprint(),
            synthetic=dataset.synthetic,
        ),
        code=_code_fingerprint(),
    )
    name = hashlib.sha256(plan.model_dump_json(exclude={"data": {"address"}}).encode()).hexdigest()[:16]
    return Run(name, plan, dataset, out.child(f"runs/{name}"))


def _class_names(wanted: Sequence[str] | None, dataset: Dataset) -> list[str]:
    names = []
    for name in wanted or dataset.classes:
        if (spelling := dataset.spelling(name)) is None:
            raise RoadsightError(f"{dataset.store.address} has no class '{name}'; it has {', '.join(dataset.classes)}")
        names.append(spelling)
    return names


def _batch_for(framing: Framing) -> int:
    """Larger samples come in smaller batches, so that a time budget buys about as many steps."""
    return min(max(round(_PIXELS_PER_STEP / (framing.width * framing.height)), _FEWEST_IN_BATCH), _MOST_IN_BATCH)


def _steps(config: TrainConfig, steps_per_epoch: float) -> int | None:
    if config.minutes or config.steps:
        return config.steps
    if config.epochs:
        return math.ceil(config.epochs * steps_per_epoch)
    return max(math.ceil(_DEFAULT_EPOCHS * steps_per_epoch), _FEWEST_DEFAULT_STEPS)


def _anchors(
    config: TrainConfig, spec: ModelSpec, records: Sequence[Record], framing: Framing
) -> Sequence[tuple[float, float]]:
    if config.anchors == "kmeans++":
        return fit_anchors(object_sizes(records, framing.scaling), ANCHORS_PER_LEVEL * len(spec.strides))
    return coco_anchors(spec.strides) if config.anchors == "coco" else config.anchors


@functools.cache
def _code_fingerprint() -> str:
    """Changes with any source that decides a run's weights or scores."""
    platform = Path(__file__).parents[1]
    folders = [Path(model_defs.__path__[0]), Path(data_connectors.__path__[0])]
    folders += [platform / name for name in ("training", "evaluation", "inference")]
    digest = hashlib.sha256()
    for folder in folders:
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()
