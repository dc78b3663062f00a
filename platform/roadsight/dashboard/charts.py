"""Learning curves, and a sweep's trials as parallel coordinates."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from data_connectors.storage import Store, open_store
from roadsight.dashboard.folders import RunFiles
from roadsight.dashboard.job_view import Entry
from roadsight.errors import USER_ERRORS
from roadsight.evaluation.scores import show
from roadsight.reports.pages import GREY, Chart, Trace, axis, colour, named_axis, plain
from roadsight.studies.space import Choices, Range, Space, label
from roadsight.training.run import Point, Progress, RunResult

MAX_CURVES = 12
MAX_POINTS, MAX_LINES = 80, 100
_COLOURS = 7

Curve = tuple[list[int], list[float]]


def learning_curves(store: Store, runs: Mapping[str, RunFiles], note: str = "") -> list[Chart]:
    """Chart the validation AP and the training loss of the named runs."""

    def read(run: RunFiles) -> tuple[Curve, Curve]:
        return _curves(store.locate(run.key), run.result is not None, run.time)

    curves = dict(zip(runs, store.map(read, runs.values()), strict=True))

    def chart(title: str, which: int, mode: str, **scale: str) -> Chart:
        traces = [
            {"name": plain(name), "x": both[which][0], "y": both[which][1], "mode": mode, "line": _style(place)}
            for place, (name, both) in enumerate(curves.items())
            if both[which][0]
        ]
        layout = {
            "xaxis": axis("step", rangemode="tozero"),
            "yaxis": {"tickformat": ".4~f", **scale},
            "height": 260,
            "showlegend": True,
        }
        return Chart(title, traces, layout | {"legend": {"font": {"size": 11}}}, note)

    return [chart("Validation AP", 0, "lines+markers", rangemode="tozero"), chart("Training loss", 1, "lines")]


def _style(place: int) -> dict[str, Any]:
    return {"color": colour(place), "width": 2, "dash": "dot" if place >= _COLOURS else "solid"}


@lru_cache(maxsize=256)
def _curves(address: str, is_finished: bool, written: float) -> tuple[Curve, Curve]:
    """`written` only tells one state of a run from another."""
    try:
        state = (RunResult if is_finished else Progress).find(open_store(address))
    except USER_ERRORS:  # the job's page names a damaged file
        state = None
    history = state.history if state else ()
    return _thinned(history, lambda point: point.AP), _thinned(history, lambda point: point.loss)


def _thinned(history: Sequence[Point], figure_of: Callable[[Point], float | None]) -> Curve:
    """Means of neighbouring points, which also calm a noisy loss."""
    points = [(point.step, figure) for point in history if (figure := figure_of(point)) is not None]
    size = math.ceil(len(points) / MAX_POINTS) or 1
    groups = [points[start : start + size] for start in range(0, len(points), size)]
    means = [round(sum(figure for _, figure in group) / len(group), 5) for group in groups]
    return [group[-1][0] for group in groups], means


def parallel_coordinates(space: Space, trials: Sequence[Entry]) -> Chart:
    """Drawn as plain lines: Plotly's own kind needs WebGL, and the right to evaluate text as code."""
    scored = sorted((trial for trial in trials if trial.AP is not None), key=lambda trial: trial.fitness)[-MAX_LINES:]
    top = max((trial.AP or 0 for trial in scored), default=0) or 1
    axes = {**space, "val AP": Range(low=0, high=top)}

    def line(trial: Entry) -> Trace:
        values = [*(trial.values[path] for path in space), trial.AP]
        strength = 0.28 + 0.6 * ((trial.AP or 0) / top) ** 2
        shade = colour(2) if trial is scored[-1] else f"rgba(59, 130, 196, {strength:.2f})"
        return {
            "y": [_height(value, spread) for value, spread in zip(values, axes.values(), strict=True)],
            "text": [plain(f"{trial.name}: {label(value)} (AP {show(trial.AP)})") for value in values],
            "hoverinfo": "text",
            "mode": "lines+markers",
            "connectgaps": True,
            "marker": {"size": 5},
            "line": {"color": shade, "width": 3 if trial is scored[-1] else 1.5},
        }

    ticks = [
        {"x": place, "y": height, "text": plain(text), "showarrow": False, "yshift": 11 if height > 0 else -11}
        for place, spread in enumerate(axes.values())
        for text, height in _ticks(spread)
    ]
    names = named_axis(list(axes), showgrid=False, range=[-0.4, len(axes) - 0.6], fixedrange=True, tickangle=0)
    names["ticktext"] = [text.replace(".", "<br>") for text in names["ticktext"]]
    layout: dict[str, Any] = {"xaxis": names, "yaxis": {"visible": False, "range": [-0.13, 1.13], "fixedrange": True}}
    rule = {"type": "line", "y0": 0, "y1": 1, "layer": "below", "line": {"color": GREY, "width": 1}}
    layout["shapes"] = [rule | {"x0": place, "x1": place} for place in range(len(axes))]
    note = "Each line is a trial, at its last score. The leader is green, and fainter lines scored lower."
    traces = list(map(line, scored))
    return Chart(
        "Settings and scores", traces, layout | {"annotations": ticks, "showlegend": False, "height": 260}, note
    )


def _height(value: Any, spread: Range | Choices) -> float | None:
    """From 0 to 1. None where the baseline's value lies outside the space."""
    if isinstance(spread, Choices):
        return spread.root.index(value) / (len(spread.root) - 1) if value in spread.root else None
    if not isinstance(value, int | float) or not spread.low <= value <= spread.high:
        return None
    low, high, at = (math.log(end) if spread.log else end for end in (spread.low, spread.high, value))
    return round((at - low) / (high - low), 4)


def _ticks(spread: Range | Choices) -> list[tuple[str, float]]:
    if isinstance(spread, Choices):
        return [(text, place / (len(spread.root) - 1)) for place, text in enumerate(spread.labels())]
    return [(label(spread.low), 0), (label(spread.high), 1)]
