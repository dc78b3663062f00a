import re
from typing import NamedTuple

from roadsight.evaluation.scores import Scores, show
from roadsight.studies.results import METRICS, RowResult, StudyResult


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [[_escaped(cell) for cell in row] for row in (self.header, *self.rows)]
        lines.insert(1, ["---", *["---:"] * (len(self.header) - 1)])
        return f"{_escaped(self.title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _heading(metric: str) -> str:
    return metric.replace("_", " ")


def _synthetic(flag: bool) -> str:
    return " (synthetic data)" * flag


def study_table(study: StudyResult) -> Table:
    baseline = study.rows[0].mean()

    def cells(row: RowResult) -> list[str]:
        mean, spread, run = row.mean(), row.spread(), row.runs[0]
        gain = "" if row is study.rows[0] or mean is None or baseline is None else show(mean - baseline, signed=True)
        return [
            row.name,
            show(mean) + (f" ± {show(spread)}" if spread is not None else ""),
            gain,
            *(show(row.mean(metric)) for metric in METRICS[1:]),
            f"{run.parameters / 1e6:.2f}",
            f"{run.gflops:.1f}",
        ]

    seeds = f"mean ± standard deviation of {len(study.seeds)} seeds" if len(study.seeds) > 1 else "one seed"
    title = f"{study.name}{_synthetic(study.data.synthetic)}: val scores, {seeds}, {study.rows[0].runs[0].steps} steps"
    title += f" of the {study.recipe} recipe" + "; each row adds to the one above" * (study.design == "cumulative")
    header = ["row", "AP", "vs baseline", *map(_heading, METRICS[1:]), "M params", "GFLOPs"]
    return Table(title, header, [cells(row) for row in study.rows])


def claims_table(study: StudyResult) -> Table | None:
    if not any(row.claim for row in study.rows):
        return None
    title = f"Beside the paper's own claims, of which this study is no reproduction. {study.paper or ''}"
    rows = [[row.name, show(row.mean("AP50")), row.claim or ""] for row in study.rows]
    return Table(title.strip(), ["row", f"our AP50{_synthetic(study.data.synthetic)}", "claimed"], rows)


def study_tables(study: StudyResult) -> list[Table]:
    return [table for table in (study_table(study), claims_table(study), study_class_table(study)) if table]


def study_class_table(study: StudyResult) -> Table:
    classes = study.rows[0].runs[0].scores.classes
    rows = [
        [name, str(item.boxes), *(show(row.mean("AP", name)) for row in study.rows)] for name, item in classes.items()
    ]
    header = ["class", "val boxes", *(row.name for row in study.rows)]
    return Table(f"AP by class{_synthetic(study.data.synthetic)}", header, rows)


def score_tables(scores: Scores) -> list[Table]:
    title = f"{scores.images} images{_synthetic(scores.synthetic)}, up to {scores.max_detections} detections a class"
    overall = Table(title, list(map(_heading, METRICS)), [[show(getattr(scores, metric)) for metric in METRICS]])
    metrics = ["AP", "AP50", "AP75", "precision", "recall"]
    rows = [
        [name, str(item.boxes), *(show(getattr(item, metric)) for metric in metrics)]
        for name, item in scores.classes.items()
    ]
    title = f"By class; precision and recall at IoU 0.5 and score {show(scores.score_threshold)}"
    return [overall, Table(title, ["class", "boxes", *metrics], rows)]
