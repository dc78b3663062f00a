"""A sweep in words and tables, for the terminal, the page and the files alike."""

from __future__ import annotations

from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from roadsight.evaluation.scores import show
from roadsight.studies.space import label
from roadsight.tables import Table, synthetic_note

if TYPE_CHECKING:
    from roadsight.studies.sweep_state import SweepResult, Trial


def conclusions(result: SweepResult) -> list[str]:
    """Say how the best trial compares with the baseline, and which trials failed."""
    if (best := result.best) is None:
        return ["No trial has finished."]
    baseline = result.trials[0]
    if best is baseline:
        lines = [f"No trial beat the baseline, which has val AP {show(best.scores[-1])}."]
    else:
        against = f"the baseline's {show(baseline.scores[-1])}" if baseline.state == "finished" else "a failed baseline"
        lines = [
            f"Best: trial {best.number}, with val AP {show(best.scores[-1])} against {against}.",
            "That is the best of many tries on one seed, so some of its lead is luck. "
            "`roadsight ablate` on confirm.yaml tests it on fresh seeds.",
        ]
    if result.promotion:
        lines.append(result.promotion.summary())
    fraction = result.steps_taken / (len(result.trials) * result.rungs[-1])
    lines.append(f"The {len(result.trials)} trials took {fraction:.0%} of the steps of training them all in full.")
    return lines + [f"Trial {trial.number} failed: {trial.failure}" for trial in result.trials if trial.failure]


def trial_table(result: SweepResult, limit: int | None = None) -> Table:
    """The trials from the best down: all of them, or the first `limit`."""

    def cells(trial: Trial) -> list[str]:
        reached = [str(result.rungs[len(trial.scores) - 1]), show(trial.scores[-1])] if trial.scores else ["", ""]
        return [str(trial.number), trial.state, *reached, *map(label, result.values_of(trial).values())]

    ranked = sorted(result.trials, key=lambda trial: -trial.fitness)[:limit]
    title = f"{result.sweep.name}{synthetic_note(result.data.synthetic)}: trials from the best down; 0 is the baseline"
    return Table(title, ["trial", "state", "steps", "val AP", *result.sweep.space], list(map(cells, ranked)))


def importance_table(result: SweepResult) -> Table | None:
    """How much each setting mattered, once the sweep is over."""
    rows = [[path, f"{fraction:.0%}"] for path, fraction in (result.importance or {}).items()]
    return Table("What mattered: a rough guide, from few trials", ["setting", "importance"], rows) if rows else None


def trial_records(result: SweepResult) -> list[dict[str, Any]]:
    """One flat record for each trial: its AP at each rung that it reached, and its settings."""
    records = []
    for trial in result.trials:
        scores = {f"AP at {step}": score for step, score in zip_longest(result.rungs, trial.scores)}
        records.append(
            {"trial": trial.number, "state": trial.state, "run": trial.run} | scores | result.values_of(trial)
        )
    return records
