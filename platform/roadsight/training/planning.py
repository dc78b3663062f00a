"""Turn settings and a dataset into a named run."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from data_connectors.contents import content_fingerprint
from data_connectors.dataset import Boxes, Dataset, Record
from data_connectors.input_config import InputConfig, fit_windows, measure_sizes, object_sizes, whole_frames
from data_connectors.order import choose_sampler
from data_connectors.relabel import relabel, require_classes
from data_connectors.storage import Store
from model_defs.anchors import covered_fraction, fit_anchors, published_anchors
from model_defs.spec import ModelSpec
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.documents import validate
from roadsight.errors import RoadsightError
from roadsight.inference.card import DataOrigin, DetectorConfig, StoredModel
from roadsight.inference.model import open_model
from roadsight.training import provenance
from roadsight.training.config import TrainConfig
from roadsight.training.identity import TRAINING_VERSION, run_name
from roadsight.training.leak_check import without_leaks
from roadsight.training.run import DistributedConfig, Run, RunPlan, Start

_log = logging.getLogger(__name__)

_PIXELS_PER_STEP = 16 * 256 * 256
MIN_IN_BATCH, MAX_IN_BATCH = 4, 16
_DEFAULT_EPOCHS, MIN_DEFAULT_STEPS = 100, 1000
_CLOSE_RATIO, MIN_COVERED_FRACTION = 2.0, 0.95
MIN_LOADED_FRACTION = 0.01


def plan_run(
    config: TrainConfig, dataset: Dataset, out: Store, distributed: DistributedConfig, blocks: BlockFile = NO_BLOCKS
) -> Run:
    spec = config.spec(blocks)
    start = read_start(config.weights) if config.weights else None
    dataset, leaks = without_leaks(dataset, labelled_as_asked(dataset, config), config.labels.keep_leaks)
    records = dataset.split("train")
    for split in ("train", "val"):
        if not any(len(record.objects) for record in dataset.split(split)):
            wanted = f" of {', '.join(dataset.classes)}" if dataset.classes else ""
            raise RoadsightError(f"the {split} split of {dataset.store.address} has no labelled boxes{wanted}")

    input_config = _input_config(config, spec, records)
    batch = config.batch or _batch_for(input_config)
    if batch < distributed.workers:
        raise RoadsightError(f"a batch of {batch} cannot be shared by {distributed.workers} workers; raise --batch")
    if config.sync_batch_norm and distributed.device == "cpu" and distributed.workers > 1:
        raise RoadsightError("sync_batch_norm needs GPUs: PyTorch has none for CPUs")
    steps = _steps(config, len(records) / batch)

    anchors = _anchors(config, spec, object_sizes(records, input_config.scaling), start)
    fields = {
        "name": config.model_name,
        "spec": spec,
        "classes": dataset.classes,
        "anchors": [(width * config.anchor_scale, height * config.anchor_scale) for width, height in anchors],
        "scaling": input_config.scaling,
        "context": max(input_config.width, input_config.height),
        "sizes": measure_sizes(records),
    }
    detector = validate(DetectorConfig, fields, "settings")
    plan = RunPlan(
        config=config,
        detector=detector,
        input_config=input_config,
        sampler=choose_sampler(records, input_config, steps and steps * batch),
        batch=batch,
        steps=steps,
        distributed=distributed,
        data=DataOrigin(
            address=dataset.store.address,
            format=dataset.format,
            fingerprint=content_fingerprint(dataset),
            synthetic=dataset.synthetic,
            leaks=leaks,
            description=dataset.description,
        ),
        start=_dry_run(detector, blocks, start),
        blocks=blocks.digest if spec.user_blocks else None,
        training_version=TRAINING_VERSION,
        code=provenance.source_hash(),
        commit=provenance.git_commit(),
        versions=provenance.library_versions(),
    )
    return named(Run("", plan, dataset, out, blocks, start))


def reseeded(run: Run, seed: int) -> Run:
    """The same run on another seed. No automatic choice depends on the seed, so none is made again."""
    config = run.plan.config.model_copy(update={"seed": seed})
    return named(replace(run, plan=run.plan.model_copy(update={"config": config})))


def named(run: Run) -> Run:
    return replace(run, name=run_name(run.plan, run.dataset, run.out))


def read_start(address: str) -> StoredModel:
    if address.lower().endswith((".pt", ".weights")):
        raise RoadsightError(f"--weights takes a MODEL folder; make one from {address} with `roadsight import-weights`")
    return open_model(address).stored


def labelled_as_asked(dataset: Dataset, config: TrainConfig) -> Dataset:
    def spelt(name: str, data: Dataset) -> str:
        if (spelling := data.spelling(name)) is None:
            raise RoadsightError(f"{data.store.address} has no class '{name}'; it has {', '.join(data.classes)}")
        return spelling

    require_classes(dataset, config.labels)
    merged = relabel(dataset, config.labels)
    return merged.with_classes([spelt(name, merged) for name in config.classes or merged.classes])


def _input_config(config: TrainConfig, spec: ModelSpec, records: Sequence[Record]) -> InputConfig:
    if spec.fixed_input:
        if config.window:
            raise RoadsightError(f"{config.model} shrinks whole frames to {spec.fixed_input} px, so it takes no window")
        return whole_frames(config.image_size or spec.fixed_input)
    if config.layout == "frames" and config.image_size:
        return whole_frames(config.image_size)
    return fit_windows(records, config.image_size, config.window)


def _dry_run(detector: DetectorConfig, blocks: BlockFile, start: StoredModel | None) -> Start | None:
    if not (start or detector.spec.user_blocks or detector.spec.timm_backbone):
        return None  # our own layers are known to fit, and torch need not be loaded
    from roadsight.training.start import dry_run

    transfer = dry_run(detector, blocks, start)
    if not (start and transfer):
        return None
    if transfer.loaded_share < MIN_LOADED_FRACTION:
        raise RoadsightError(
            f"the starting weights are a {start.card.detector.name}: next to nothing fits {detector.name}"
        )
    return Start(sha256=start.card.weights_sha256, **transfer._asdict())


def _batch_for(input_config: InputConfig) -> int:
    """Larger samples come in smaller batches, so that a time budget buys about as many steps."""
    return min(max(round(_PIXELS_PER_STEP / (input_config.width * input_config.height)), MIN_IN_BATCH), MAX_IN_BATCH)


def _steps(config: TrainConfig, steps_per_epoch: float) -> int | None:
    if config.minutes or config.steps:
        return config.steps
    if config.epochs:
        return math.ceil(config.epochs * steps_per_epoch)
    return max(math.ceil(_DEFAULT_EPOCHS * steps_per_epoch), MIN_DEFAULT_STEPS)


def _anchors(
    config: TrainConfig, spec: ModelSpec, sizes: Boxes, start: StoredModel | None
) -> Sequence[tuple[float, float]]:
    if not spec.anchor_count and config.anchors != TrainConfig(recipe=config.recipe).anchors:
        _log.warning("%s takes no anchors, so the setting `anchors` changes nothing", config.model_name)
    if not isinstance(config.anchors, str):
        return config.anchors
    if config.anchors == "coco" or not spec.anchor_count:
        return published_anchors(spec)
    if config.anchors == "auto" and start and start.card.detector.spec.strides == spec.strides:
        # The starting head has learnt its boxes against these, so they stay while they suit the data.
        known = start.card.detector.anchors
        if (
            len(known) == spec.anchor_count
            and covered_fraction(sizes, np.array(known), _CLOSE_RATIO) >= MIN_COVERED_FRACTION
        ):
            return known
    return fit_anchors(sizes, spec.anchor_count, "kmeans++" if config.anchors == "auto" else config.anchors)
