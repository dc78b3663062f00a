"""A sweep as the user writes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from data_connectors.storage import Address, open_file
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.documents import Frozen, read_settings, validate
from roadsight.errors import RoadsightError
from roadsight.studies.experiment import SYNTHETIC, Experiment
from roadsight.studies.space import (
    ANCHOR_SPACE,
    DEFAULT_SPACE,
    Choices,
    Params,
    Range,
    Space,
    applied,
    flattened,
    require_searchable,
)
from roadsight.training.config import ANCHOR_SETTINGS, ANCHORED_MODEL, TrainConfig, override

BUILT_IN: dict[object, dict[str, Any]] = {
    "default": {"name": "sweep"},
    "anchors": {"name": "anchor-sweep", "baseline": {"model": ANCHORED_MODEL}, "space": ANCHOR_SPACE},
    "demo": {"name": "demo-sweep", "data": SYNTHETIC, "baseline": {"window": 128, "steps": 200}, "trials": 8},
}


class Stopping(Frozen):
    """ASHA: at each rung, a trial goes on if it is among the best of those that have come that far."""

    enabled: bool = True  # otherwise trials are scored at the rungs, and all go on
    rungs: int = Field(3, ge=0, le=8)  # before the end
    factor: int = Field(2, ge=2, le=8)  # one in this many goes on, to a rung this many times as far

    def steps(self, length: int) -> list[int]:
        """Where trials are scored. The last is the end."""
        return sorted({max(length // self.factor**above, 1) for above in range(self.rungs + 1)})


class Sweep(Experiment):
    space: Space = Field(DEFAULT_SPACE, min_length=1)
    trials: int = Field(20, ge=1, le=10_000)
    stopping: Stopping = Stopping()
    search_seed: int = Field(0, ge=0, lt=2**31)

    @field_validator("space", mode="before")
    @classmethod
    def _ranges_or_choices(cls, given: Any) -> Any:
        """Told apart here, so that a mistake is explained for the one form that was meant."""
        if not isinstance(given, Mapping):
            return given
        try:
            return {
                path: validate(Choices if isinstance(values, list | Choices) else Range, values, path)
                for path, values in flattened(given)
            }
        except RoadsightError as error:
            raise ValueError(f"{error} (give a list of choices, or a low and a high)") from error

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        require_searchable(self.space)
        return self

    def config(self, params: Params) -> TrainConfig:
        return validate(TrainConfig, applied(self.baseline, params), f"sweep {self.name}")

    def check(self, blocks: BlockFile = NO_BLOCKS) -> None:
        """Try every choice, and both ends of every range, on the baseline."""
        baseline = self.config({})
        specs = [baseline.spec(blocks)]
        for path, values in self.space.items():
            for value in values.root if isinstance(values, Choices) else (values.low, values.high):
                specs.append(self.config({path: value}).spec(blocks))
        if (idle := self.space.keys() & ANCHOR_SETTINGS) and not any(spec.anchor_count for spec in specs):
            raise RoadsightError(
                f"{baseline.model} takes no anchors, so searching {min(idle)} would change nothing; "
                f"give a model that does, such as {ANCHORED_MODEL}"
            )

    def takes_fractions(self, path: str) -> bool:
        values = self.space[path]
        assert isinstance(values, Range)
        try:
            self.config({path: values.low + min(0.5, (values.high - values.low) / 2)})
        except RoadsightError:
            return False
        return True


def load_sweep(source: Address, overrides: Mapping[str, Any], baseline: Mapping[str, Any]) -> Sweep:
    """A built-in sweep or a YAML file, with some of its own keys and some of its baseline's replaced."""
    content = BUILT_IN.get(source) or {"name": Path(open_file(source)[1]).stem, **read_settings(source)}
    sweep = validate(Sweep, {**content, **overrides}, source)
    return sweep.model_copy(update={"baseline": override(sweep.baseline, baseline)})
