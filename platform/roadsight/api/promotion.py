"""`--promote`: a study's or a sweep's winner goes live only if it is no worse than the model that is live."""

import statistics
from collections.abc import Sequence

from data_connectors.dataset import Dataset, class_key
from data_connectors.storage import Address, open_store
from model_defs.user_blocks import BlockFile
from roadsight.api.launching import lasting
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.evaluation.dataset_scoring import evaluate
from roadsight.evaluation.scores import show
from roadsight.evaluation.selection import seen_by, select
from roadsight.inference.card import StoredModel, read_model
from roadsight.registry.catalog import Registry
from roadsight.registry.names import LIVE
from roadsight.studies.experiment import Promotion

CANDIDATE = "candidate"  # the alias of a winner that does not go live

MIN_LIVE_AP = 0.0005  # less is shown as 0.000


def open_registry(address: Address | None, name: str) -> Registry:
    """Names the cause now, and not after the training, if it cannot be read."""
    registry = Registry(lasting(Registry(address).store).address)
    registry.live(name)
    return registry


def promote_winner(model: str, name: str, registry: Registry, dataset: Dataset, blocks: BlockFile) -> Promotion:
    """Register `model` under `name`: as live if it is no worse than the live model, or else as the candidate."""
    source = open_store(model)
    winner, live = read_model(source), registry.live(name)
    score = (winner.card.validation and winner.card.validation.AP) or 0
    if score < MIN_LIVE_AP:
        goes_live, reason = False, f"its val AP is {show(score)}"
    elif live is None:
        goes_live, reason = True, "no model was live"
    else:
        try:
            goes_live, reason = _against(winner, registry.read(name, live), dataset, blocks)
        except USER_ERRORS as error:
            goes_live, reason = False, f"it cannot be compared with the live version {live.number}: {error}"
        if registry.live(name) != live:
            goes_live, reason = False, "another version went live while the two were compared"
    release = registry.promote(source, name, LIVE if goes_live else CANDIDATE)
    return Promotion(name=name, version=release.version.number, is_live=goes_live, reason=reason)


def _against(winner: StoredModel, live: StoredModel, dataset: Dataset, blocks: BlockFile) -> tuple[bool, str]:
    """Both are scored on the winner's val, for the classes that the live model finds there."""
    if winner.card == live.card:
        return True, "it was live already"
    val = select(winner.card, dataset).scored
    seen = seen_by(live.card, val, val.records)
    if not (keys := {record.key for record in val.records} - (seen.trained - seen.validated)):
        raise RoadsightError("that was trained on every val image")
    val = val.validating_on(keys)
    classes = _classes_to_compare(winner, live, val)
    ours, theirs = (_mean_ap(model, val, classes, blocks) for model in (winner, live))
    figures = f"it scores AP {show(ours)} and the live model {show(theirs)}"
    return ours >= theirs, f"{figures}, for {', '.join(classes)} on {len(keys)} val images"


def _classes_to_compare(winner: StoredModel, live: StoredModel, val: Dataset) -> list[str]:
    """A class that only the winner finds is a gain, unless it may be one of the live model's under another name."""
    boxes, known = val.box_counts(), live.card.detector.classes
    shared = [name for name, count in boxes.items() if count and class_key(name) in map(class_key, known)]
    learnt = sum(boxes[name] for name in map(val.spelling, winner.card.detector.classes) if name)
    covers_most = 2 * sum(boxes[name] for name in shared) >= learnt
    if not shared or not (covers_most or all(map(val.spelling, known))):
        raise RoadsightError(f"that finds {', '.join(known)}, and val has {', '.join(val.classes)}")
    return shared


def _mean_ap(model: StoredModel, val: Dataset, classes: Sequence[str], blocks: BlockFile) -> float:
    """A class that the model does not find scores 0."""
    from roadsight.inference.predictor import Predictor

    wanted = set(map(class_key, classes))
    if wanted.isdisjoint(map(class_key, model.card.detector.classes)):
        return 0
    predictor = Predictor.load(model, blocks, backend="auto" if model.exported else "torch")
    found = {class_key(name): item.AP for name, item in evaluate(predictor, val.with_classes(classes)).classes.items()}
    return statistics.fmean(found.get(name) or 0 for name in sorted(wanted))
