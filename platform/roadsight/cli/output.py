"""Figures go to standard output; progress and remarks go to standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roadsight.evaluation.scores import Scores
    from roadsight.reports.tables import Table
    from roadsight.studies.results import StudyResult
    from roadsight.studies.sweep_state import SweepResult
    from roadsight.training.run import Progress

_SECONDS_BETWEEN_LOG_LINES = 15
MAX_PRINTED_TRIALS = 10


def print_json(content: object) -> None:
    print(json.dumps(content, indent=1))


def print_table(table: Table) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    # Text keeps a name such as [red] from being read as markup.
    grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, heading in enumerate(table.header):
        grid.add_column(Text(heading), justify="right" if place else "left")
    for row in table.rows:
        grid.add_row(*map(Text, row))
    Console(width=1000).print(Text(table.title, style="bold"), grid, "")  # never cut a figure short to fit


def print_scores(scores: Scores, as_json: bool = False) -> None:
    from roadsight.evaluation.scores import list_classes
    from roadsight.reports.tables import score_tables

    if as_json:
        return print_json(scores.model_dump(mode="json"))
    for table in score_tables(scores):
        print_table(table)
    if scores.unscored:
        print(f"Classes left out: {list_classes(scores.unscored)}")
    if scores.trained_on:
        print(f"Trained on: {scores.trained_on} of these images")
    if scores.left_out:
        print(f"Left out as training data: {scores.left_out} images")
    if scores.unreadable:
        print(f"Left out as damaged: {', '.join(scores.unreadable)}")
    return None


def print_study(study: StudyResult) -> None:
    from roadsight.reports.study_tables import conclusions, study_tables

    _print_outcome(study_tables(study), conclusions(study), {"Model": study.model, "Report": study.report})


def print_sweep(sweep: SweepResult) -> None:
    from roadsight.reports.sweep_report import conclusions, importance_table, trial_table

    tables = [trial_table(sweep, MAX_PRINTED_TRIALS), importance_table(sweep)]
    _print_outcome(tables, conclusions(sweep), {"Model": sweep.model, "Config": sweep.config, "Report": sweep.report})


def _print_outcome(tables: Sequence[Table | None], lines: Sequence[str], files: Mapping[str, str | None]) -> None:
    for table in filter(None, tables):
        print_table(table)
    print(*lines, *(f"{name + ':':<9}{address}" for name, address in files.items() if address), sep="\n", flush=True)


class ProgressLine:
    """One line that rewrites itself on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self._next_line = 0.0

    def __call__(self, progress: Progress) -> None:
        left = timedelta(seconds=round(progress.seconds_left))
        self.show(
            f"step {progress.step}/{progress.steps}  loss {progress.loss:.4f}  {left} left",
            progress.step == progress.steps,
        )

    def show(self, text: str, is_last: bool) -> None:
        if sys.stderr.isatty():
            print(f"\r{text}\033[K", end="\n" if is_last else "", file=sys.stderr, flush=True)
        elif is_last or time.monotonic() >= self._next_line:
            print(text, file=sys.stderr, flush=True)
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LOG_LINES
