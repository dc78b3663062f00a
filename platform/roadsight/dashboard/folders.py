"""Find the work in a run store. A file is parsed again only when it changes, and its curves are left out."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from data_connectors.errors import MissingFileError
from data_connectors.storage import Store
from roadsight.dashboard.launch import Launch
from roadsight.documents import Stored
from roadsight.errors import RoadsightError
from roadsight.studies.results import StudyPlan, StudyResult
from roadsight.studies.sweep_state import SweepResult
from roadsight.training.run import Failure, Progress, RunPlan, RunResult

_OF_A_RUN: dict[str, type[Stored]] = {"plan": RunPlan, "progress": Progress, "result": RunResult, "failure": Failure}
_OF_A_FOLDER: dict[str, type[Stored]] = {
    "launch": Launch,
    "sweep": SweepResult,
    "study": StudyPlan,
    "verdict": StudyResult,
}
_FIELDS = {kind.FILE: name for name, kind in (_OF_A_RUN | _OF_A_FOLDER).items()}
_KEY = re.compile(r"(?:(?P<folder>.+?)/)??(?:(?P<place>runs|earlier)/(?P<hash>[0-9a-f]{16})/)?[^/]+", re.DOTALL)


@dataclass
class RunFiles:
    folder: str
    name: str
    plan: RunPlan | None = None
    progress: Progress | None = None
    result: RunResult | None = None
    failure: Failure | None = None

    @property
    def key(self) -> str:
        """Its folder within the run store."""
        return f"{self.folder}/runs/{self.name}".removeprefix("/")

    @property
    def AP(self) -> float | None:
        return self.result.scores.AP if self.result else None

    @property
    def time(self) -> float:
        return self.progress.time if self.progress else 0

    @property
    def step(self) -> int:
        return self.result.steps if self.result else self.progress.step if self.progress else 0


@dataclass
class Folder:
    """One DIR of `train`, `tune` or `ablate`."""

    launch: Launch | None = None
    sweep: SweepResult | None = None
    study: StudyPlan | None = None
    verdict: StudyResult | None = None
    runs: dict[str, RunFiles] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)  # of files that cannot be read


class _File(NamedTuple):
    key: str
    version: str
    folder: str
    run: str | None
    field: str


class Scanner:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._parsed: dict[_File, Stored | str | None] = {}

    def scan(self) -> dict[str, Folder]:
        """By their keys in the store, where the store's own is empty."""
        versions = {}
        with suppress(MissingFileError):
            versions = self._store.versions()
        files = [file for key, version in versions.items() if (file := _recognise(key, version))]
        changed = [file for file in files if file not in self._parsed]
        known = self._parsed | dict(zip(changed, self._store.map(self._parse, changed), strict=True))
        self._parsed = {file: known[file] for file in files}

        folders: dict[str, Folder] = defaultdict(Folder)
        for file, content in self._parsed.items():
            folder = folders[file.folder]
            if isinstance(content, str):
                folder.faults.append(content)
            elif file.run:
                setattr(folder.runs.setdefault(file.run, RunFiles(file.folder, file.run)), file.field, content)
            else:
                setattr(folder, file.field, content)
        return dict(folders)

    def _parse(self, file: _File) -> Stored | str | None:
        kind = (_OF_A_RUN if file.run else _OF_A_FOLDER)[file.field]
        try:
            content = kind.load(self._store.child(file.key.rpartition("/")[0]), _without_curves)
            if isinstance(content, SweepResult):
                content.sweep.config({})  # its trials cannot be shown without their baseline
            return content
        except MissingFileError:  # removed since the listing
            return None
        except RoadsightError as error:
            return str(error)


def _recognise(key: str, version: str) -> _File | None:
    if (name := _FIELDS.get(key.rpartition("/")[2])) and (match := _KEY.fullmatch(key)):
        place = match["place"]
        if name in _OF_A_RUN if place == "runs" else name in _OF_A_FOLDER and not place:
            return _File(key, version, match["folder"] or "", match["hash"], name)
    return None


def _without_curves(content: Any) -> Any:
    """They are nearly all of a file, and few pages show them."""
    if isinstance(content, list):
        return list(map(_without_curves, content))
    if not isinstance(content, Mapping):
        return content
    bulky = {key: () for key in ("history", "diagnoses") if key in content}
    nested = [key for key in ("rows", "runs") if isinstance(content.get(key), list)]
    return {**content, **bulky, **{key: _without_curves(content[key]) for key in nested}}
