"""A study as the user writes it, and the rows that it stands for."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from data_connectors.dataset import Dataset
from data_connectors.storage import Address, open_file
from model_defs.spec import ModelSpec
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.documents import Frozen, read_settings, validate
from roadsight.errors import RoadsightError
from roadsight.studies.designs import MAX_FACTORS, Design, Mix, mixes
from roadsight.studies.experiment import Experiment
from roadsight.training.config import LENGTHS, TrainConfig, override

_BUILT_IN = Path(__file__).parent / "builtin"

DEFAULT_MARGIN = 0.02


class Variation(Frozen):
    """One row's difference from the baseline. A bare word is a model change of that name."""

    name: str = Field(min_length=1)
    add: str | None = None  # model changes, joined by +
    set: dict[str, Any] = Field(default_factory=dict)  # training settings
    seed_offset: int = Field(0, ge=0, lt=2**31)  # alone, it makes a control: the baseline on other seeds
    claim: str | None = None  # what the paper reports for this row

    @property
    def marks(self) -> list[str]:
        """Its columns in the table of tick marks."""
        if not self.add:
            return [self.name]
        return [*(part.strip() for part in self.add.split("+")), *(f"other {key}" for key in self.set)]

    @model_validator(mode="before")
    @classmethod
    def _from_word(cls, given: Any) -> Any:
        return {"name": given, "add": given} if isinstance(given, str) else given


class Row(NamedTuple):
    name: str
    config: TrainConfig  # its seed is what is added to each of the study's
    changes: tuple[Variation, ...]
    reference: str | None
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


class Study(Experiment):
    design: Design = "one-at-a-time"
    changes: tuple[Variation, ...] = ()
    seeds: tuple[Annotated[NonNegativeInt, Field(lt=2**31)], ...] = Field((0, 1, 2), min_length=1, max_length=1000)
    equal: Literal["steps", "time"] = "steps"
    predictions: dict[str, str] = Field(default_factory=dict)  # further rows: by name, another detector's file for val
    max_latency_ms: PositiveFloat | None = None  # for the winner
    margin: float = Field(DEFAULT_MARGIN, ge=0, lt=1)  # the fraction of the best AP that a cheaper winner may lose

    paper: str | None = None  # where the claims come from, and what data they were made on
    paper_data: PaperData | None = None
    baseline_claim: str | None = None

    @model_validator(mode="after")
    def _is_fair(self) -> Self:
        if not (self.changes or self.predictions):
            raise ValueError("a study needs `changes`, or `predictions` to hold its baseline against")
        if self.design == "factorial" and len(self.changes) > MAX_FACTORS:
            raise ValueError(f"a factorial design takes up to {MAX_FACTORS} changes: each doubles its rows")
        names = [mix.name for mix in self._mixes()]
        for kind, values in (("row name", [*names, *self.predictions]), ("seed", self.seeds)):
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
        """Those that are trained, the baseline first."""
        baseline = self.baseline
        if dataset and self.paper_data and "classes" not in baseline:
            baseline = override(self.paper_data.settings(dataset), baseline)
        rows = [self._row(mix, baseline) for mix in self._mixes()]
        if self.equal == "time" and not rows[0].config.minutes:
            raise RoadsightError(f"study {self.name}: rows of equal time need a length in minutes; give --minutes")
        seen: dict[tuple[ModelSpec, str], str] = {}
        for row in rows:
            meaning = row.config.spec(blocks), row.config.model_dump_json(exclude={"model", "scale"})
            if (twin := seen.setdefault(meaning, row.name)) != row.name:
                raise RoadsightError(
                    f"study {self.name}: with these settings, the row '{row.name}' is the same as the {twin} row"
                )
            if row.config.seed and {seed + row.config.seed for seed in self.seeds} & set(self.seeds):
                raise RoadsightError(f"study {self.name}: the seed_offset of '{row.name}' leads to seeds in use")
        return rows

    def _mixes(self) -> list[Mix]:
        return mixes(self.design, [change.name for change in self.changes])

    def _row(self, mix: Mix, settings: Mapping[str, Any]) -> Row:
        by_name = {change.name: change for change in self.changes}
        changes = tuple(by_name[name] for name in mix.changes)
        for change in changes:
            settings = override(settings, change.set)
            if change.add:
                settings["model"] = f"{self._config(mix.name, settings).model}+{change.add}"
        config = self._config(mix.name, {**settings, "seed": sum(change.seed_offset for change in changes)})
        claims = {change.name: change.claim for change in self.changes} if changes else {mix.name: self.baseline_claim}
        return Row(mix.name, config, changes, mix.reference, claims.get(mix.name))

    def _config(self, row: str, settings: Mapping[str, Any]) -> TrainConfig:
        return validate(TrainConfig, settings, f"study {self.name}, row '{row}'")


def built_in_studies() -> list[str]:
    """The names of the studies that come with the package."""
    return sorted(path.stem for path in _BUILT_IN.glob("*.yaml"))


def load_study(source: Address, overrides: Mapping[str, Any], baseline: Mapping[str, Any]) -> Study:
    """A built-in study or a YAML file, with some of its own keys and some of its baseline's replaced."""
    if source in built_in_studies():
        source = _BUILT_IN / f"{source}.yaml"
    elif not Path(source).suffix and not Path(source).is_file():
        raise RoadsightError(f"unknown study '{source}': give a YAML file or one of {', '.join(built_in_studies())}")
    written = {"name": Path(open_file(source)[1]).stem, **read_settings(source)}
    content = {**written, **overrides}
    study = validate(Study, content, source)
    # A size given for a small machine also holds for the rows whose model brings a size of its own.
    sized = {"image_size", "batch"} & baseline.keys()
    changes = []
    for change in study.changes:
        if "model" in change.set:
            unsized = {key: value for key, value in change.set.items() if key not in sized}
            change = change.model_copy(update={"set": unsized})
        changes.append(change)
    if study.design != written.get("design", Study.model_fields["design"].default):  # the claims were for other rows
        changes = [change.model_copy(update={"claim": None}) for change in changes]
    return validate(Study, {**content, "changes": changes, "baseline": override(study.baseline, baseline)}, source)
