"""A sweep in words, tables and charts, and its self-contained HTML page."""

from data_connectors.storage import Store
from roadsight.evaluation.scores import show
from roadsight.reports.pages import GREY, Chart, Trace, axis, colour, named_axis, render
from roadsight.reports.tables import Table, as_csv, synthetic_note
from roadsight.studies.experiment import REPORT_FILE
from roadsight.studies.space import Choices, label
from roadsight.studies.sweep_state import SweepResult, Trial
from roadsight.training.outputs import write_own


def conclusions(result: SweepResult) -> list[str]:
    best, baseline = result.best, result.trials[0]
    assert best is not None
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


def trial_table(result: SweepResult, most: int | None = None) -> Table:
    def cells(trial: Trial) -> list[str]:
        reached = [str(result.rungs[len(trial.scores) - 1]), show(trial.scores[-1])] if trial.scores else ["", ""]
        return [str(trial.number), trial.state, *reached, *map(label, result.values_of(trial).values())]

    ranked = sorted(result.trials, key=lambda trial: -trial.fitness)[:most]
    title = f"{result.sweep.name}{synthetic_note(result.data.synthetic)}: trials from the best down; 0 is the baseline"
    return Table(title, ["trial", "state", "steps", "val AP", *result.sweep.space], list(map(cells, ranked)))


def importance_table(result: SweepResult) -> Table | None:
    rows = [[path, f"{fraction:.0%}"] for path, fraction in (result.importance or {}).items()]
    return Table("What mattered: a rough guide, from few trials", ["setting", "share"], rows) if rows else None


def write_sweep_report(result: SweepResult, out: Store) -> None:
    records = [
        {"trial": trial.number, "state": trial.state, "run": trial.run}
        | {f"AP at {step}": dict(enumerate(trial.scores)).get(rung) for rung, step in enumerate(result.rungs)}
        | result.values_of(trial)
        for trial in result.trials
    ]
    write_own(out, "table.csv", as_csv(records))
    charts = [_curves(result), *_importance(result), *(_setting(result, path) for path in result.sweep.space)]
    values = {"conclusions": conclusions(result), "trials": trial_table(result), "charts": charts}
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
        "xaxis": axis("share", tickformat=".0%"),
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
