"""The charts of a study's report."""

import statistics
from collections import defaultdict
from collections.abc import Callable

import numpy as np

from roadsight.reports.pages import GREY, Chart, Trace, axis, colour, named_axis, plain
from roadsight.studies.results import RowResult, StudyResult
from roadsight.studies.study_tables import shown_row
from roadsight.training.run import Point

_VERDICT_COLOURS = {"better": "#009e73", "worse": "#d55e00"}
_DASHES = ("solid", "dash", "dot")
_ROWS_PER_DASH = 7


def study_charts(study: StudyResult) -> list[Chart]:
    """The charts of a study's report, less those that would be empty."""
    learning = _curves(study, lambda point: point.AP)
    charts = [_forest(study), _latency(study), _precision_and_recall(study), _confusion(study)]
    note = "Means over seeds. Rows with other outputs or another loss are not on the same scale."
    losses = _curves(study, lambda point: point.loss)
    charts.append(Chart("Training loss", losses, {"xaxis": axis("step"), "yaxis": axis("loss")}, note))
    if any(len(trace["x"]) > 1 for trace in learning):
        charts.append(Chart("Val AP during training", learning, {"xaxis": axis("step"), "yaxis": axis("AP")}))
    return [chart for chart in charts if chart.traces]


def _line(study: StudyResult, row: RowResult, **trace: object) -> Trace:
    place = study.rows.index(row)
    style = {"color": colour(place), "dash": _DASHES[place // _ROWS_PER_DASH % len(_DASHES)]}
    return {"name": plain(row.name), "mode": "lines", "line": style, **trace}


def _forest(study: StudyResult) -> Chart:
    estimates = [(row.name, row.estimate) for row in study.rows if row.estimate]
    estimates += [(f"effect of {change}", estimate) for change, estimate in study.effects.items()]
    traces: list[Trace] = []
    for place, (name, item) in enumerate(estimates):
        shade = _VERDICT_COLOURS.get(item.verdict or "", GREY)
        trace = {"x": [item.difference], "y": [place], "name": plain(name), "marker": {"color": shade, "size": 10}}
        if item.high is not None:
            trace["error_x"] = {"array": [item.high - item.difference], "color": shade}
        traces.append(trace | {"mode": "markers", "hovertemplate": "%{x:+.3f}"})
    layout = {
        "xaxis": axis("difference in AP from the reference", rangemode="tozero", zerolinewidth=2),
        "yaxis": named_axis([name for name, _ in estimates], range=[len(estimates) - 0.5, -0.5]),
        "showlegend": False,
        "height": max(340, 60 + 26 * len(estimates)),
    }
    note = "Green is better, orange worse, and grey cannot be told. All the intervals hold together in 95% of studies."
    return Chart("Differences", traces, layout, note if len(study.seeds) > 1 else "")


def _latency(study: StudyResult) -> Chart:
    traces = []
    for row in study.rows:
        if row.latency_ms:
            point = {"x": [row.latency_ms], "y": [row.mean()], "error_y": {"array": [row.spread() or 0]}}
            marker = {"size": 16, "symbol": "star"} if row.name == study.winner else {"size": 10}
            traces.append(_line(study, row, **point, mode="markers", marker=marker))
    limit = study.max_latency_ms
    wall = {"type": "line", "x0": limit, "x1": limit, "yref": "paper", "y0": 0, "y1": 1, "line": {"color": GREY}}
    layout = {"xaxis": axis("ms", rangemode="tozero"), "yaxis": axis("AP"), "shapes": [wall] if limit else []}
    note = f"For {study.timed_on}. The star is the winner, and bars are one standard deviation between seeds."
    return Chart("Accuracy against latency", traces, layout, note)


def _precision_and_recall(study: StudyResult) -> Chart:
    curves = [np.mean([item.precision_by_recall for item in row.diagnoses], axis=0) for row in study.scored]
    traces = [
        _line(study, row, x=np.linspace(0, 1, len(curve)).round(2).tolist(), y=curve.round(3).tolist())
        for row, curve in zip(study.scored, curves, strict=True)
    ]
    layout = {"xaxis": axis("recall"), "yaxis": axis("precision", range=[0, 1.02])}
    return Chart("Precision and recall", traces, layout, "At IoU 0.5; means over classes and seeds.")


def _confusion(study: StudyResult) -> Chart:
    row = shown_row(study)
    counts = np.array(row.diagnoses[row.best_seed].confusion)
    names = [*row.scores[0].classes, "nothing"]
    trace = {
        "type": "heatmap",
        "z": (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)).round(3).tolist(),
        "text": counts.tolist(),
        "texttemplate": "%{text}",
        "hovertemplate": "%{text}<extra></extra>",
        "colorscale": [[0, "#eef4f9"], [1, "#0072b2"]],
        "showscale": False,
    }
    layout = {
        "xaxis": axis("found as", **named_axis(names, showgrid=False)),
        "yaxis": axis("labelled as", **named_axis(names, showgrid=False, autorange="reversed")),
    }
    note = "Its best seed, at IoU 0.5 and the score threshold with the best F1. Shaded by fraction of the row."
    return Chart(f"Confusion matrix of {row.name}", [trace], layout, note)


def _curves(study: StudyResult, figure_of: Callable[[Point], float | None]) -> list[Trace]:
    traces = []
    for row in study.rows:
        by_step = defaultdict(list)
        for point in (point for run in row.runs for point in run.history):
            if (figure := figure_of(point)) is not None:
                by_step[point.step].append(figure)
        if steps := sorted(by_step):
            traces.append(_line(study, row, x=steps, y=[round(statistics.fmean(by_step[step]), 5) for step in steps]))
    return traces
