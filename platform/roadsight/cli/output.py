"""Figures go to standard output; progress and remarks go to standard error."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from roadsight.evaluation.scores import Scores
    from roadsight.studies.results import StudyResult
    from roadsight.studies.sweep_state import SweepResult
    from roadsight.tables import Table, Tabular
    from roadsight.training.run import Progress

_SECONDS_BETWEEN_LOG_LINES = 15


def print_json(content: object) -> None:
    print(json.dumps(content, indent=1))


def print_table(table: Table) -> None:
    print(table.text(bold=sys.stdout.isatty()))


def print_result(result: Tabular) -> None:
    print(result.text(bold=sys.stdout.isatty()), flush=True)


def print_scores(scores: Scores, as_json: bool = False) -> None:
    if as_json:
        print_json(scores.model_dump(mode="json"))
    else:
        print_result(scores)


def print_study(study: StudyResult) -> None:
    _print_outcome(study, {"Model": study.model, "Report": study.report})


def print_sweep(sweep: SweepResult) -> None:
    _print_outcome(sweep, {"Model": sweep.model, "Config": sweep.config, "Report": sweep.report})


def _print_outcome(result: Tabular, files: Mapping[str, str | None]) -> None:
    print_result(result)
    for name, address in files.items():
        if address:
            print(f"{name + ':':<9}{address}", flush=True)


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
