"""A study as the user writes it, and the rows that it stands for."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, model_validator

from data_connectors.dataset import Dataset
from data_connectors.storage import Address, open_file
from model_defs.catalog import resolve
from model_defs.spec import ModelSpec
from model_defs.user_blocks import NO_BLOCKS, BlockFile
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
    claim: str | None = None  # what the paper reports for this row

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        return {"name": given, "add": given} if isinstance(given, str) else given


class Row(NamedTuple):
    name: str
    config: TrainConfig
    claim: str | None


class PaperData(Frozen):
    """How a paper read its own dataset. It applies to data that has all of these classes."""

    classes: tuple[str, ...]
    merge: dict[str, str] = Field(default_factory=dict)

    def settings(self, dataset: Dataset) -> dict[str, Any]:
        if not all(map(dataset.spelling, self.classes)):
            return {}
        merge = {old: new for old, new in self.merge.items() if dataset.spelling(old)}
        return {"classes": self.classes, "labels": {"merge": merge}}


class Study(Frozen):
    name: str = Field(pattern=r"^\w[\w .+-]*$")
    data: str | None = None
    format: str | None = None
    baseline: dict[str, Any] = Field(default_factory=dict)
    design: Literal["one-at-a-time", "cumulative"] = "one-at-a-time"
    changes: tuple[Variation, ...] = Field(min_length=1)
    seeds: tuple[NonNegativeInt, ...] = Field((0, 1, 2), min_length=1)

    paper: str | None = None  # where the claims come from, and what data they were made on
    paper_data: PaperData | None = None
    baseline_claim: str | None = None

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        for kind, values in (("row name", [BASELINE, *(change.name for change in self.changes)]), ("seed", self.seeds)):
            value, uses = Counter[object](values).most_common(1)[0]
            if uses > 1:
                raise ValueError(f"the {kind} '{value}' is used twice")
        if "seed" in self.baseline:
            raise ValueError("a study takes `seeds`, not a `seed` in its baseline")
        for change in self.changes:
            if shared := change.set.keys() & {*LENGTHS, "classes", "labels", "seed"}:
                raise ValueError(f"all rows share their {min(shared)}, so '{change.name}' cannot set it")
        return self

    def rows(self, dataset: Dataset | None = None, blocks: BlockFile = NO_BLOCKS) -> list[Row]:
        """The baseline, then each change applied to the baseline or, if cumulative, to the row before."""
        baseline = self.baseline
        if dataset and self.paper_data and "classes" not in baseline:
            baseline = override(self.paper_data.settings(dataset), baseline)
        rows = [Row(BASELINE, self._config(BASELINE, baseline), self.baseline_claim)]
        for change in self.changes:
            settings = override(baseline, change.set)
            if change.add:
                settings["model"] = f"{self._config(change.name, settings).model}+{change.add}"
            rows.append(Row(change.name, self._config(change.name, settings), change.claim))
            if self.design == "cumulative":
                baseline = settings

        seen: dict[tuple[ModelSpec, str], str] = {}
        for name, config, _ in rows:
            meaning = resolve(config.model_name, blocks.blocks), config.model_dump_json(exclude={"model", "scale"})
            if (twin := seen.setdefault(meaning, name)) != name:
                raise RoadsightError(
                    f"study {self.name}: with these settings, the row '{name}' is the same as the {twin} row"
                )
        return rows

    def _config(self, row: str, settings: Mapping[str, Any]) -> TrainConfig:
        return validate(TrainConfig, settings, f"study {self.name}, row '{row}'")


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
    # A size given for a small machine also holds for the rows whose model brings a size of its own.
    sized = {"image_size", "batch"} & baseline.keys()
    changes = [
        change.model_copy(update={"set": {key: value for key, value in change.set.items() if key not in sized}})
        if "model" in change.set
        else change
        for change in study.changes
    ]
    return validate(Study, {**content, "changes": changes, "baseline": override(study.baseline, baseline)}, source)
