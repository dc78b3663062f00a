"""Which images and classes of a dataset a stored model can fairly be scored on."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from data_connectors.dataset import Dataset, Record, class_key
from data_connectors.input_config import measure_sizes
from data_connectors.relabel import LabelConfig, relabel, require_classes
from roadsight.documents import validate
from roadsight.errors import RoadsightError
from roadsight.evaluation.scores import Scores, list_classes
from roadsight.evaluation.seen_images import Seen, recognise
from roadsight.inference.card import Lineage, ModelCard

_log = logging.getLogger(__name__)

_SPLIT_SETTINGS = ("group", "split", "split_seed", "resplit")


class Selection(NamedTuple):
    labelled: Dataset  # all of it, with the labels read as the model's run read its own
    scored: Dataset  # the images to score, as its val split
    trained_on: int  # of these, how many the model was trained on
    left_out: int  # images of the split that it was trained on, or whose scene it was
    unscored: dict[str, int]  # the boxes of each class that does not count

    def described(self, scores: Scores) -> Scores:
        facts = {"trained_on": self.trained_on, "left_out": self.left_out, "unscored": self.unscored}
        return scores.model_copy(update=facts)


def select(
    card: ModelCard,
    dataset: Dataset,
    split: str = "val",
    classes: Sequence[str] | None = None,
    merge: Mapping[str, str] | None = None,
) -> Selection:
    """Choose the images and classes of a dataset on which a model can fairly be scored.

    `merge` renames the data's classes, and `classes` names those of the model's that count."""
    if merge:
        renaming = validate(LabelConfig, {"merge": merge}, "--merge")
        require_classes(dataset, renaming)
        dataset = relabel(dataset, renaming)
    settings = card.lineage.config["labels"] if card.lineage else {}
    is_own = has_held_out_images(card, dataset)
    if not is_own:  # how its own data was split says nothing of other data
        settings = {key: value for key, value in settings.items() if key not in _SPLIT_SETTINGS}
    dataset = relabel(dataset, validate(LabelConfig, settings, card.FILE))

    lacks_val = split == "val" and not dataset.has_own_split
    records: Sequence[Record] = dataset.records if lacks_val else dataset.split(split)
    seen = seen_by(card, dataset, records)
    if lacks_val and is_own and card.lineage:
        keys = _held_out_and_new(card.lineage, records, seen)
        records = [record for record in records if record.split != "test" or record.key in keys]
    elif split in ("train", "all"):
        keys = {record.key for record in records}
    else:
        keys = {record.key for record in records} - (seen.trained - seen.validated)
    if not keys:
        raise RoadsightError(
            f"the model was trained on all {len(records)} images that would be scored in {dataset.store.address}, "
            "so its score would be too high; `evaluate --split all` scores them anyway"
        )
    scored = dataset.validating_on(keys)
    unscored = _unscored(card, scored, classes)
    counted = scored.with_classes(classes) if classes else scored
    selection = Selection(dataset, counted, len(keys & seen.trained), len(records) - len(keys), unscored)
    _announce(selection, len(keys), lacks_val)
    return selection


def has_held_out_images(card: ModelCard, dataset: Dataset) -> bool:
    """Whether this is the data that the model's run had to split, or a copy of it."""
    if not (card.lineage and (held_out := set(card.lineage.held_out))):
        return False
    namesakes = [record for record in dataset.records if record.key in held_out]
    if 2 * len(namesakes) <= len(held_out):
        return False
    if card.lineage.images:
        return 2 * len(recognise(card.lineage.images, dataset.store, namesakes).validated) > len(held_out)
    return _is_like_own_data(card, dataset)


def seen_by(card: ModelCard, dataset: Dataset, records: Sequence[Record]) -> Seen:
    """Find which of `records` a model was trained or validated on, as far as its card tells."""
    if card.lineage is None:
        return Seen(set(), set())
    if card.lineage.images:
        return recognise(card.lineage.images, dataset.store, records)
    if not _is_like_own_data(card, dataset):
        _log.warning("This model is older than the record of its images, so any that it was trained on are scored too")
        return Seen(set(), set())
    trained = {record.key for record in _presumably_trained(card.lineage, dataset)}
    return Seen(trained.intersection(record.key for record in records), set(card.lineage.held_out))


def _is_like_own_data(card: ModelCard, dataset: Dataset) -> bool:
    """A card of version 1 has no digests, so its data is known by its address or by the sizes of its boxes."""
    assert card.lineage is not None
    if dataset.store.address == card.lineage.data.address:
        return True
    labels = {key: value for key, value in card.lineage.config["labels"].items() if key not in _SPLIT_SETTINGS}
    labelled = relabel(dataset, validate(LabelConfig, labels, card.FILE)).with_classes(card.detector.classes)
    trained = _presumably_trained(card.lineage, labelled)
    return any(len(record.objects) for record in trained) and measure_sizes(trained) == card.detector.sizes


def _presumably_trained(lineage: Lineage, dataset: Dataset) -> list[Record]:
    held_out = set(lineage.held_out)
    splits = ("train", "val") if held_out else ("train",)
    return [record for record in dataset.records if record.split in splits and record.key not in held_out]


def _held_out_and_new(lineage: Lineage, records: Sequence[Record], seen: Seen) -> set[str]:
    """The images that training held out, and those added since, unless they continue a scene that it learnt whole."""
    held_out = seen.validated.intersection(lineage.held_out)
    if lineage.images is None or len(records) <= lineage.images.dataset_size:
        return held_out
    learnt = {record.group for record in records if record.key in seen.trained}
    learnt -= {record.group for record in records if record.key in held_out}
    others = (record for record in records if record.split in ("train", "val") and record.key not in seen.trained)
    return held_out | {record.key for record in others if record.group not in learnt}


def _unscored(card: ModelCard, scored: Dataset, classes: Sequence[str] | None) -> dict[str, int]:
    known = card.detector.classes
    if strangers := [name for name in classes or () if class_key(name) not in map(class_key, known)]:
        raise RoadsightError(f"the model has no class '{strangers[0]}'; it finds {', '.join(known)}")
    counted = set(map(class_key, classes or known))
    boxes = {name: count for name, count in scored.box_counts().items() if count}
    unscored = {name: count for name, count in boxes.items() if class_key(name) not in counted}
    lost, total = sum(unscored.values()), sum(boxes.values())
    # A run that was told to learn only some classes has made the choice, so long as the data has those.
    chosen_in_training = card.lineage and card.lineage.config["classes"] and all(map(scored.spelling, known))
    if 2 * lost > total and (lost == total or not (classes or chosen_in_training)):
        raise RoadsightError(
            f"{lost} of {total} boxes in {scored.store.address} would go unscored: it has {list_classes(unscored)}, "
            f"and the model finds {', '.join(classes or known)}. Rename a class with --merge OLD=NEW, "
            "or name those to score with --classes"
        )
    return unscored


def _announce(selection: Selection, images: int, lacks_val: bool) -> None:
    if lacks_val:
        _log.warning(
            "The data has no val split, so %d of its %d images are scored", images, images + selection.left_out
        )
    elif selection.left_out:
        _log.warning("Left out %d images that the model was trained on", selection.left_out)
    if selection.trained_on:
        _log.warning("The model was trained on %d of these %d images, which flatters it", selection.trained_on, images)
    if selection.unscored:
        _log.warning("These classes are not scored: %s", list_classes(selection.unscored))
