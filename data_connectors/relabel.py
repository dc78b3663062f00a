"""Changes to a dataset's labels and splits that a run asks for, and that its evaluation must repeat."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat

from data_connectors.dataset import ANY_CLASS, Dataset, class_key
from data_connectors.splits import split_records


class LabelConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    merge: dict[str, Annotated[str, Field(min_length=1)]] = Field(default_factory=dict)  # a class, and its new name
    min_box: NonNegativeFloat = 0  # a box with both sides under this many pixels becomes an ignored region
    split: tuple[PositiveFloat, PositiveFloat, NonNegativeFloat] | None = None  # train, val, test; if the data has none


def relabel(dataset: Dataset, config: LabelConfig) -> Dataset:
    if config == LabelConfig():
        return dataset
    targets = {class_key(old): dataset.spelling(new) or new for old, new in config.merge.items()}
    names = [targets.get(class_key(name), name) for name in dataset.classes]
    classes = tuple(dict.fromkeys(names))
    renumber = np.array([*map(classes.index, names), ANY_CLASS])

    records = list(dataset.records)
    if config.split and not dataset.has_own_split:
        records = split_records([replace(r, split="train") if r.split == "val" else r for r in records], config.split)
    for place, record in enumerate(records):
        tiny = (record.boxes[:, 2:] - record.boxes[:, :2]).max(axis=1) < config.min_box
        records[place] = replace(record, labels=renumber[record.labels], ignored=record.ignored | tiny)
    return replace(dataset, classes=classes, records=tuple(records))
