import statistics

from roadsight.documents import Frozen, Stored
from roadsight.inference.card import DataOrigin
from roadsight.training.run import RunResult

METRICS = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large", "precision", "recall")


class RowResult(Frozen):
    name: str
    model: str
    claim: str | None
    runs: tuple[RunResult, ...]  # in the order of the study's seeds

    def figures(self, metric: str, class_name: str | None = None) -> list[float]:
        scores = (run.scores if class_name is None else run.scores.classes[class_name] for run in self.runs)
        return [figure for item in scores if (figure := getattr(item, metric)) is not None]

    def mean(self, metric: str = "AP", class_name: str | None = None) -> float | None:
        figures = self.figures(metric, class_name)
        return statistics.fmean(figures) if figures else None

    def spread(self, metric: str = "AP") -> float | None:
        """The standard deviation between seeds."""
        figures = self.figures(metric)
        return statistics.stdev(figures) if len(figures) > 1 else None


class StudyResult(Stored):
    FILE = "study.json"

    name: str
    paper: str | None
    design: str
    recipe: str
    data: DataOrigin
    seeds: tuple[int, ...]
    rows: tuple[RowResult, ...]  # the baseline first
    winner: str  # the name of the row with the best mean AP
    model: str  # the address of that row's best model
    report: str
