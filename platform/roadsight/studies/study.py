"""A study as the user writes it, and the rows that it stands for."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import Field, NonNegativeInt, model_validator

from data_connectors.storage import Address, open_file
from model_defs.catalog import resolve
from roadsight.documents import Frozen, read_settings, validate
from roadsight.errors import RoadsightError
from roadsight.training.config import LENGTHS, TrainConfig, override

SYNTHETIC = "synthetic"  # in place of an address: generated scenes
BASELINE = "baseline"

_BUILT_IN = Path(__file__).parent / "builtin"


class Variation(Frozen):
    """One row's difference from the baseline. A bare word is a model change of that name."""

    name: str = Field(min_length=1)
    add: str | None = None  # model changes, joined by +
    set: dict[str, Any] = Field(default_factory=dict)  # training settings

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        return {"name": given, "add": given} if isinstance(given, str) else given


class Row(NamedTuple):
    name: str
    config: TrainConfig


class Study(Frozen):
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    data: str | None = None
    format: str | None = None
    baseline: dict[str, Any] = Field(default_factory=dict)
    changes: tuple[Variation, ...] = Field(min_length=1)
    seeds: tuple[NonNegativeInt, ...] = Field((0, 1, 2), min_length=1)

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        for kind, values in (("row name", [BASELINE, *(change.name for change in self.changes)]), ("seed", self.seeds)):
            value, uses = Counter[object](values).most_common(1)[0]
            if uses > 1:
                raise ValueError(f"the {kind} '{value}' is used twice")
        if "seed" in self.baseline:
            raise ValueError("a study takes `seeds`, not a `seed` in its baseline")
        for change in self.changes:
            if shared := change.set.keys() & {*LENGTHS, "classes", "seed"}:
                raise ValueError(f"all rows share their {min(shared)}, so '{change.name}' cannot set it")
        return self

    def rows(self) -> list[Row]:
        """The baseline, then each change applied to it alone."""
        rows = [self._row(BASELINE, self.baseline)]
        for change in self.changes:
            row = self._row(change.name, override(self.baseline, change.set), change.add)
            if row.config == rows[0].config:
                raise RoadsightError(f"study {self.name}: the row '{change.name}' is the same as the baseline")
            rows.append(row)
        return rows

    def _row(self, name: str, settings: Mapping[str, Any], add: str | None = None) -> Row:
        config = validate(TrainConfig, settings, f"study {self.name}, row '{name}'")
        if add:
            config = config.model_copy(update={"model": f"{config.model}+{add}"})
        resolve(config.model)
        return Row(name, config)


def built_in_studies() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_study(source: Address, overrides: Mapping[str, Any], baseline: Mapping[str, Any]) -> Study:
    """A built-in study or a YAML file, with some of its own keys and some of its baseline's replaced."""
    if source in built_in_studies():
        source = _BUILT_IN / f"{source}.yaml"
    elif not Path(source).suffix and not Path(source).is_file():
        raise RoadsightError(f"unknown study '{source}': give a YAML file or one of {', '.join(built_in_studies())}")
    content = {"name": Path(open_file(source)[1]).stem, **read_settings(source), **overrides}
    study = validate(Study, content, source)
    return validate(Study, {**content, "baseline": override(study.baseline, baseline)}, source)
