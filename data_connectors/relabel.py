"""Changes to a dataset's labels and splits that a run asks for, and that its evaluation must repeat."""

import re
from collections import Counter
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    field_validator,
    model_validator,
)

from data_connectors.dataset import Dataset, class_key
from data_connectors.errors import DataError
from data_connectors.families import find_families
from data_connectors.formats.common import DONT_CARE
from data_connectors.groups import groups_by_pattern
from data_connectors.records import strings, texts
from data_connectors.signatures import signatures_of
from data_connectors.splits import DEFAULT_RATIO, with_splits


class LabelConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    merge: dict[str, Annotated[str, Field(pattern=r"\S")]] = Field(default_factory=dict)  # a class, and its new name
    drop: tuple[str, ...] = ()  # classes whose objects become background
    ignore: tuple[str, ...] = ()  # classes whose objects become ignored regions
    min_box: NonNegativeFloat = 0  # a box with both sides under this many pixels becomes an ignored region
    group: str | None = None  # a regular expression that finds an image's group in its path
    split: tuple[PositiveFloat, PositiveFloat, NonNegativeFloat] | None = None  # train, val, test; if the data has none
    split_seed: NonNegativeInt = 0
    resplit: bool = False  # split afresh even if the data has splits of its own
    keep_leaks: bool = False  # train on copies of val and test images too, to repeat a published split exactly

    @property
    def named_classes(self) -> tuple[str, ...]:
        return (*self.merge, *self.drop, *self.ignore)

    @field_validator("group")
    @classmethod
    def _is_a_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @model_validator(mode="after")
    def _one_fate_for_each_class(self) -> Self:
        for name, uses in Counter(map(class_key, self.named_classes)).items():
            if uses > 1:
                raise ValueError(f"'{name}' is named more than once in merge, drop and ignore")
        if lost := set(map(class_key, self.merge.values())) & set(map(class_key, self.drop + self.ignore)):
            raise ValueError(f"classes are merged into '{min(lost)}', which is dropped or ignored; name each of them")
        return self


def require_classes(dataset: Dataset, config: LabelConfig) -> None:
    """Refuse settings that name a class which the data lacks. `relabel` passes over those, to score other data."""
    for name in config.named_classes:
        if dataset.spelling(name) is None:
            raise DataError(f"{dataset.store.address} has no class '{name}'; it has {', '.join(dataset.classes)}")


def relabel(dataset: Dataset, config: LabelConfig) -> Dataset:
    """Splits come first, so that runs which differ only in their classes hold out the same images."""
    if config.group:
        groups = texts(groups_by_pattern(strings(dataset.columns.keys), re.compile(config.group)))
        dataset = replace(dataset, columns=replace(dataset.columns, groups=groups), has_own_groups=True)
    if config.resplit or (not dataset.has_own_split and (config.split or config.split_seed or config.group)):
        dataset = _split_again(dataset, config)
    if config.named_classes:
        dataset = _change_classes(dataset, config)
    if config.min_box:
        columns = dataset.columns
        tiny = np.maximum(*(columns.boxes[:, 2:] - columns.boxes[:, :2]).T) < config.min_box
        dataset = replace(dataset, columns=replace(columns, ignored=columns.ignored | tiny))
    return dataset


def _split_again(dataset: Dataset, config: LabelConfig) -> Dataset:
    splits = dataset.columns.splits
    returned = np.isin(splits, [b"val", b"test"] if config.resplit else [b"val"])
    columns = replace(dataset.columns, splits=np.where(returned, b"train", splits))
    families = find_families(columns, signatures_of(dataset.store, columns))
    ratio = config.split or DEFAULT_RATIO
    columns = with_splits(columns, families, ratio, config.split_seed, whole_groups=dataset.has_own_groups)
    return replace(dataset, columns=columns, has_own_split=False)


def _change_classes(dataset: Dataset, config: LabelConfig) -> Dataset:
    dropped = set(map(class_key, config.drop))
    if numbers := [number for number, name in enumerate(dataset.classes) if class_key(name) in dropped]:
        dataset = replace(dataset, columns=dataset.columns.keep_boxes(~np.isin(dataset.columns.labels, numbers)))
    targets = {class_key(old): dataset.spelling(new) or new for old, new in config.merge.items()}
    targets |= dict.fromkeys(map(class_key, config.drop + config.ignore), DONT_CARE)
    new_names = [targets.get(class_key(name), name) for name in dataset.classes]
    classes = {class_key(name): name for name in new_names if class_key(name) != class_key(DONT_CARE)}
    return dataset.renamed(new_names, list(classes.values()))
