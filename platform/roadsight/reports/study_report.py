"""A study's Markdown table and its self-contained HTML page."""

import statistics
from typing import NamedTuple

import jinja2

from data_connectors.storage import Store
from roadsight.evaluation.scores import show
from roadsight.reports.drawing import PALETTE
from roadsight.reports.tables import study_tables
from roadsight.studies.results import RowResult, StudyResult
from roadsight.studies.runner import REPORT_FILE

TABLE_FILE = "table.md"


class _Axis(NamedTuple):
    low: float
    high: float

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[float]:
        return [self.low + (self.high - self.low) * part / 4 for part in range(5)]


def write_report(study: StudyResult, out: Store) -> None:
    tables = study_tables(study)
    out.write(TABLE_FILE, "\n".join(table.markdown() for table in tables).encode())

    figures = [figure for row in study.rows for figure in row.figures("AP")]
    curves = [_loss_curve(row) for row in study.rows]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("roadsight.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template("study.html").render(
        study=study,
        tables=tables,
        winner=next(row for row in study.rows if row.name == study.winner),
        ap_axis=_Axis(max(min(figures) - 0.02, 0), min(max(figures) + 0.02, 1)),
        step_axis=_Axis(0, study.rows[0].runs[0].steps),
        loss_axis=_Axis(0, max(loss for curve in curves for _, loss in curve) or 1),
        curves=curves,
        colours=[PALETTE[place % len(PALETTE)] for place in range(len(study.rows))],
        show=show,
    )
    out.write(REPORT_FILE, page.encode())


def _loss_curve(row: RowResult) -> list[tuple[int, float]]:
    """The total training loss at each recorded step, averaged over seeds."""
    totals: dict[int, list[float]] = {}
    for run in row.runs:
        for point in run.history:
            if terms := [value for name, value in point.values.items() if name.startswith("loss/")]:
                totals.setdefault(point.step, []).append(sum(terms))
    return [(step, statistics.fmean(losses)) for step, losses in sorted(totals.items())]
