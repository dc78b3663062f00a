"""Runs side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

from roadsight.dashboard.folders import RunFiles
from roadsight.evaluation.scores import METRICS, heading, show
from roadsight.studies.space import flattened, label
from roadsight.training.run import RunPlan, RunResult

Rows = dict[str, list[str]]

_ABSENT = "n/a"


def figures(runs: Sequence[RunFiles]) -> Rows:
    """The runs' scores and costs, with a column for each run."""
    return _side_by_side([_figures(run.result) if run.result else {} for run in runs])


def settings(runs: Sequence[RunFiles]) -> tuple[Rows, Rows]:
    """Those that differ, and those that all share."""
    plans = [dict(flattened(_settings(run.plan))) for run in runs if run.plan]
    rows = _side_by_side([{path: label(value) for path, value in plan.items()} for plan in plans])
    differing = {}
    for path in list(rows):
        values = [plan.get(path) for plan in plans]
        if any(value != values[0] for value in values):
            shown = rows.pop(path)
            differing[path] = shown if len(set(shown)) > 1 else list(map(str, values))  # rounding hid the difference
    return differing, rows


def _figures(result: RunResult) -> dict[str, str]:
    return {
        **{heading(metric): show(getattr(result.scores, metric)) for metric in METRICS},
        **{f"AP of {name}": show(scores.AP) for name, scores in result.scores.classes.items()},
        "parameters": f"{result.parameters:,}",
        "GFLOPs": f"{result.gflops:.2f}",
        "training seconds": f"{result.seconds:,.0f}",
    }


def _settings(plan: RunPlan) -> dict[str, Any]:
    """With what was chosen in the place of each automatic choice."""
    chosen = plan.config.model_dump(mode="json")
    optimizer = plan.config.optimizer
    chosen["optimizer"] |= {"learning_rate": optimizer.peak_rate, "weight_decay": optimizer.decay}
    return chosen | {
        "classes": ", ".join(plan.detector.classes),
        "batch": plan.batch,
        "steps": plan.steps,
        "samples": f"{plan.input_config.width}x{plan.input_config.height}",
        "distributed": plan.distributed.model_dump(),
        "data": {"address": plan.data.address, "fingerprint": plan.data.fingerprint[:12]},
        "code": plan.code[:12],
    }


def _side_by_side(columns: Sequence[Mapping[str, str]]) -> Rows:
    names = dict.fromkeys(name for column in columns for name in column)
    return {name: [column.get(name, _ABSENT) for column in columns] for name in names}
