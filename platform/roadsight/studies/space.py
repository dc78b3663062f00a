"""A search space as the user writes it: settings by their dotted paths, each with its range or its choices."""

import json
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Annotated, Any, Self

from pydantic import Field, RootModel, model_validator

from roadsight.documents import Frozen, dotted_items
from roadsight.training.config import LENGTHS, TrainConfig, override

ADD = "add"  # `add`, or `add.` and any word, chooses among model changes

Params = dict[str, Any]


class Range(Frozen):
    """Of whole numbers, if the setting takes no others."""

    low: int | float
    high: int | float
    log: bool = False
    step: Annotated[int | float, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high:
            raise ValueError("low must be below high")
        if self.log and (self.low <= 0 or self.step):
            raise ValueError("a log range lies above 0, and takes no step")
        return self


class Choices(RootModel[Annotated[list[Any], Field(min_length=2)]]):
    def labels(self) -> list[str]:
        return [label(choice) for choice in self.root]


Space = dict[str, Range | Choices]

_FOR_ANY_MODEL: Space = {
    "optimizer.learning_rate": Range(low=1e-3, high=3e-2, log=True),
    "optimizer.weight_decay": Range(low=5e-3, high=0.3, log=True),
    "augment.mosaic_chance": Range(low=0.0, high=1.0),
    "augment.zoom": Range(low=0.0, high=0.5),
}
DEFAULT_SPACE: Space = _FOR_ANY_MODEL | {"augment.near_objects": Range(low=0.3, high=1.0)}
ANCHOR_SPACE: Space = _FOR_ANY_MODEL | {
    "anchors": Choices(["kmeans++", "evolution", "coco"]),
    "anchor_scale": Range(low=0.7, high=1.4, log=True),
    "loss.anchor_ratio": Range(low=2.0, high=4.0),
}


def label(value: Any) -> str:
    """A value as tables and plots show it."""
    if value is None:
        return "default"
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value)


def flattened(space: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """A space may be nested as a config file is."""
    return dotted_items(space, is_section=lambda values: bool(values) and values.keys().isdisjoint(Range.model_fields))


def is_model_change(path: str) -> bool:
    return path.partition(".")[0] == ADD


def require_searchable(space: Space) -> None:
    """Refuse a space that names a setting which all trials must have in common."""
    if shared := {path.partition(".")[0] for path in space} & {*LENGTHS, "classes", "labels", "seed"}:
        raise ValueError(f"all trials share their {min(shared)}, so the space cannot name it")


def applied(baseline: Mapping[str, Any], params: Params) -> dict[str, Any]:
    """The baseline's settings with a trial's values laid over them."""
    settings = dict(baseline)
    for path, value in params.items():
        if not is_model_change(path):
            settings = override(settings, reduce(lambda inner, key: {key: inner}, reversed(path.split(".")), value))
    if changes := [str(value) for path, value in params.items() if is_model_change(path) and value]:
        settings["model"] = "+".join([settings.get("model", TrainConfig().model), *changes])
    return settings


def value_in(config: TrainConfig, path: str) -> Any:
    """What `config` has at a path; None where that is left to an automatic choice."""
    if is_model_change(path):
        return None
    settings: Any = config.model_dump(mode="json")
    settings["optimizer"] |= {"learning_rate": config.optimizer.peak_rate, "weight_decay": config.optimizer.decay}
    if config.anchors == "auto" and not config.weights:
        settings["anchors"] = "kmeans++"
    for key in path.split("."):
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
