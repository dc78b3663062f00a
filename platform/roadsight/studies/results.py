"""A study as it is stored: its plan while it runs, and its result."""

import statistics
from typing import Any

from roadsight.documents import Frozen, Stored
from roadsight.evaluation.diagnosis import Diagnosis
from roadsight.evaluation.scores import Scores
from roadsight.inference.card import DataOrigin
from roadsight.studies import study_tables
from roadsight.studies.comparison import Estimate
from roadsight.studies.experiment import Promotion
from roadsight.studies.study import Study
from roadsight.tables import Table, Tabular
from roadsight.training.run import RunResult


class StudyPlan(Stored):
    """Written before anything is trained. The study is over once a `StudyResult` has the same `started`."""

    FILE = "study-plan.json"
    VERSION = 2

    study: Study
    data: DataOrigin
    runs: dict[str, tuple[str, ...]]  # by row, in the order of the seeds
    started: float  # in seconds since 1970


class TestScores(Stored):
    """In the folder of a run that has won a study."""

    FILE = "test-scores.json"
    VERSION = 2

    scores: Scores


class RowResult(Frozen):
    """A trained row, a file of predictions (which has no model and no runs), or a row that failed."""

    name: str
    model: str | None
    marks: tuple[str, ...] = ()
    claim: str | None = None
    reference: str | None = None
    runs: tuple[RunResult, ...] = ()  # in the order of the study's seeds
    scores: tuple[Scores, ...] = ()
    diagnoses: tuple[Diagnosis, ...] = ()
    failure: str | None = None
    remark: str | None = None

    frame_gflops: float | None = None  # for a val frame, at the scale that the model sees it
    latency_ms: float | None = None
    estimate: Estimate | None = None  # of its AP less its reference's
    against_best: Estimate | None = None  # of its AP less the best mean, if it could have won
    is_level_with_best: bool = False  # not shown to be worse

    def figures(self, metric: str, class_name: str | None = None) -> list[float]:
        scores = (item if class_name is None else item.classes[class_name] for item in self.scores)
        return [figure for item in scores if (figure := getattr(item, metric)) is not None]

    def mean(self, metric: str = "AP", class_name: str | None = None) -> float | None:
        figures = self.figures(metric, class_name)
        return statistics.fmean(figures) if figures else None

    def spread(self, metric: str = "AP") -> float | None:
        """The standard deviation between seeds."""
        figures = self.figures(metric)
        return statistics.stdev(figures) if len(figures) > 1 else None

    @property
    def best_seed(self) -> int:
        """Its place among the seeds."""
        return max(range(len(self.scores)), key=lambda place: self.scores[place].AP or 0)


class StudyResult(Tabular, Stored):
    """A finished study. `to_pandas()` has a row for each of its rows, as `table.csv` does."""

    FILE = "study.json"
    VERSION = 2

    name: str
    paper: str | None
    design: str
    equal: str
    recipe: str
    data: DataOrigin
    seeds: tuple[int, ...]
    started: float
    rows: tuple[RowResult, ...]  # the baseline first
    effects: dict[str, Estimate]  # in a factorial design: each change's, as a mean over all mixes of the others
    timed_on: str
    max_latency_ms: float | None
    margin: float | None = None  # None in version 1, whose winner was the cheapest row level with the best

    winner: str | None  # None if no row is within the latency limit
    winner_against: dict[str, Estimate]  # each file of predictions
    test: Scores | None  # the winner's, where the data has a test split
    model: str | None  # the address of the winner's best seed
    report: str
    promotion: Promotion | None = None

    def row(self, name: str | None) -> RowResult | None:
        return next((row for row in self.rows if row.name == name), None)

    @property
    def scored(self) -> list[RowResult]:
        return [row for row in self.rows if row.scores]

    def tables(self) -> list[Table]:
        return study_tables.study_tables(self)

    def conclusions(self) -> list[str]:
        return study_tables.conclusions(self)

    def records(self) -> list[dict[str, Any]]:
        return study_tables.study_records(self)
