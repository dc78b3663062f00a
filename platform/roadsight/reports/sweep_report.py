"""A sweep's charts, and its self-contained HTML page."""

from data_connectors.storage import Store
from roadsight.reports.pages import GREY, Chart, Trace, axis, colour, named_axis, render
from roadsight.studies.experiment import REPORT_FILE
from roadsight.studies.space import Choices
from roadsight.studies.sweep_state import SweepResult, Trial
from roadsight.studies.sweep_tables import trial_table
from roadsight.tables import as_csv
from roadsight.training.outputs import write_own


def write_sweep_report(result: SweepResult, out: Store) -> None:
    """Write a sweep's table and its HTML page to `out`."""
    write_own(out, "table.csv", as_csv(result.records()))
    charts = [_curves(result), *_importance(result), *(_setting(result, path) for path in result.sweep.space)]
    values = {"conclusions": result.conclusions(), "trials": trial_table(result), "charts": charts}
    write_own(out, REPORT_FILE, render("sweep.html", result=result, **values))


def _curves(result: SweepResult) -> Chart:
    def trace(trial: Trial) -> Trace:
        shade = colour(2) if trial == result.best else colour(0) if trial.number == 0 else GREY
        line = {"color": shade, "width": 1 if shade == GREY else 3}
        return {"x": result.rungs, "y": trial.scores, "name": f"trial {trial.number}", "line": line}

    traces = [trace(trial) for trial in sorted(result.trials, key=lambda trial: trial.fitness)]
    layout = {"xaxis": axis("step"), "yaxis": axis("val AP"), "showlegend": False}
    return Chart("Trials at each rung", traces, layout, "The best is green, and the baseline blue.")


def _importance(result: SweepResult) -> list[Chart]:
    if not result.importance:
        return []
    bars = {"type": "bar", "orientation": "h", "x": list(result.importance.values()), "marker": {"color": colour(0)}}
    layout = {
        "xaxis": axis("importance", tickformat=".0%"),
        "yaxis": named_axis(list(result.importance), autorange="reversed"),
    }
    note = "How far the best quarter of the trials differs from the rest in each setting. With few trials it is rough."
    return [Chart("What mattered", [bars], layout, note)]


def _setting(result: SweepResult, path: str) -> Chart:
    values, traces = result.sweep.space[path], []
    for rung, step in enumerate(result.rungs):
        ended = [(result.values_of(trial)[path], trial) for trial in result.trials if len(trial.scores) == rung + 1]
        if isinstance(values, Choices):
            ended = [(values.root.index(value), trial) for value, trial in ended if value in values.root]
        points = {"x": [value for value, _ in ended], "y": [trial.scores[-1] for _, trial in ended]}
        style = {"mode": "markers", "marker": {"color": colour(len(result.rungs) - 1 - rung), "size": 9}}
        traces.append(
            {"name": f"{step} steps", "text": [f"trial {trial.number}" for _, trial in ended]} | points | style
        )
    if isinstance(values, Choices):
        across = named_axis(values.labels())
    else:
        across = {"type": "log", "dtick": "D2"} if values.log else {"type": "linear"}  # D2: ticks at 1, 2 and 5
    return Chart(path, traces, {"xaxis": across, "yaxis": axis("last val AP"), "height": 260})
