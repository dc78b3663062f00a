"""Tables, and their forms as text. In each form, users' names stay plain text."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from roadsight.evaluation.scores import METRICS, Scores, show

TICK = "✓"

_HEADINGS = {"AP_tiny": "AP <16 px", "AP_small": "AP <32 px"}
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # at the start of a row, they would belong to the line break before
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", TICK: r"$\surd$"}
)


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def markdown(self) -> str:
        lines = [[_as_markdown(cell) for cell in row] for row in (self.header, *self.rows)]
        lines.insert(1, ["---", *["---:"] * (len(self.header) - 1)])
        return f"{_as_markdown(self.title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_as_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" + "r" * (len(self.header) - 1)
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{_as_latex(self.title)}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join([*lines, r"\end{table}", ""])


def as_csv(records: Sequence[Mapping[str, Any]]) -> bytes:
    """With a byte-order mark, by which spreadsheets know UTF-8."""
    text = io.StringIO()
    lines = [list(records[0]), *(record.values() for record in records)]
    csv.writer(text).writerows([_as_cell(value) for value in line] for line in lines)
    return text.getvalue().encode("utf-8-sig")


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _as_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def heading(metric: str) -> str:
    return _HEADINGS.get(metric, metric.replace("_", " "))


def synthetic_note(flag: bool) -> str:
    return " (synthetic data)" * flag


def score_tables(scores: Scores) -> list[Table]:
    title = (
        f"{scores.images} images{synthetic_note(scores.synthetic)}, up to {scores.max_detections} detections a class"
    )
    overall = Table(title, list(map(heading, METRICS)), [[show(getattr(scores, metric)) for metric in METRICS]])
    metrics = ["AP", "AP50", "AP75", "precision", "recall"]
    rows = [
        [name, str(item.boxes), *(show(getattr(item, metric)) for metric in metrics)]
        for name, item in scores.classes.items()
    ]
    title = f"By class; precision and recall at IoU 0.5 and score {show(scores.score_threshold)}"
    return [overall, Table(title, ["class", "boxes", *metrics], rows)]
