"""A study in words and tables, for the terminal, the page and the files alike."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from roadsight.evaluation.scores import METRICS, heading, show
from roadsight.studies.comparison import Estimate
from roadsight.tables import TICK, Table, synthetic_note

if TYPE_CHECKING:
    from roadsight.studies.results import RowResult, StudyResult


def conclusions(study: StudyResult) -> list[str]:
    """Say which row wins and why, and what limits that verdict."""
    lines = [_choice(study)]
    if study.promotion:
        lines.append(study.promotion.summary())
    for name, estimate in study.winner_against.items():
        lines.append(f"Against {name}: {show(estimate.difference, True)} AP{_interval_and_verdict(estimate)}.")
    if study.test:
        lines.append(f"On the test split it scores AP {show(study.test.AP)} and AP50 {show(study.test.AP50)}.")
    if len(study.seeds) == 1:
        lines.append("With one seed, a real difference cannot be told from noise, so there are no verdicts.")
    elif any(row.estimate and not row.estimate.verdict for row in study.rows):
        lines.append("All val boxes lie in one scene, whose luck cannot be measured, so there are no verdicts.")
    lines += [f"{row.name} failed: {row.failure}" for row in study.rows if row.failure]
    return lines + [f"{row.name}: {row.remark}." for row in study.rows if row.remark]


def _choice(study: StudyResult) -> str:
    within = f" within {study.max_latency_ms:g} ms" if study.max_latency_ms else ""
    if (winner := study.row(study.winner)) is None:
        quickest = min(row.latency_ms for row in study.rows if row.latency_ms)
        return f"No winner: no row is{within}. The quickest takes {quickest:.1f} ms for {study.timed_on}."
    level = [row for row in study.rows if row.is_level_with_best]
    best = max(level, key=lambda row: row.mean() or 0)
    opening = f"Winner: {winner.name}, with val AP {show(winner.mean())}"
    if winner is not best:
        opening += f". It is cheaper than {best.name} ({show(best.mean())})"
        if study.margin is None:
            return f"{opening}, and cannot be told from it."
        return f"{opening}, and is shown to lie within {100 * study.margin:g}% of its AP."
    if not winner.mean():
        return f"{opening}. No row{within} finds anything, so this is no choice; train for longer."
    opening += f", the best mean{within}."
    if others := ", ".join(row.name for row in level if row is not best):
        return f"{opening} Its lead is not proven: it cannot be told from {others}."
    return opening


def _interval(estimate: Estimate) -> str:
    return "" if estimate.low is None else f"{show(estimate.low, True)} to {show(estimate.high, True)}"


def _verdict(estimate: Estimate) -> str:
    if estimate.verdict != "cannot tell":
        return estimate.verdict or ""
    remedy = f"about {estimate.seeds_needed} seeds would" if estimate.seeds_needed else "nor would more seeds"
    return f"cannot tell ({remedy})"


def _interval_and_verdict(estimate: Estimate) -> str:
    return f" ({_interval(estimate)}): {_verdict(estimate)}" if estimate.verdict else ""


def _estimate_cells(estimate: Estimate | None) -> list[str]:
    return [show(estimate.difference, True), _interval(estimate), _verdict(estimate)] if estimate else ["", "", ""]


def verdict_table(study: StudyResult) -> Table:
    """Each row's AP, and its difference from its reference."""

    def cells(row: RowResult) -> list[str]:
        if row.failure:
            return [row.name, "", "", "", "", "failed"]
        spread = "" if row.spread() is None else f" ± {show(row.spread())}"
        against = row.reference if row.estimate and row.reference else ""
        return [row.name, show(row.mean()) + spread, against, *_estimate_cells(row.estimate)]

    seeds = f"mean ± standard deviation of {len(study.seeds)} seeds" if len(study.seeds) > 1 else "one seed"
    length = "equal time" if study.equal == "time" else f"{study.scored[0].runs[0].steps} steps"
    title = (
        f"{study.name}{synthetic_note(study.data.synthetic)}: val AP, {seeds}, {length} of the {study.recipe} recipe"
    )
    return Table(title, ["row", "AP", "against", "difference", "95% interval", "verdict"], list(map(cells, study.rows)))


def effect_table(study: StudyResult) -> Table | None:
    """Each change's mean effect, in a factorial study."""
    rows = [[change, *_estimate_cells(estimate)] for change, estimate in study.effects.items()]
    title = "Each change's effect on AP, as a mean over all mixes of the others"
    return Table(title, ["change", "difference", "95% interval", "verdict"], rows) if rows else None


def tick_table(study: StudyResult) -> Table:
    """Each row's changes, scores and costs, as papers tabulate them."""
    marks = list(dict.fromkeys(mark for row in study.scored for mark in row.marks))

    def cells(row: RowResult) -> list[str]:
        cost = ["", "", ""]
        if row.runs and row.latency_ms:
            cost = [f"{row.runs[0].parameters / 1e6:.2f}", f"{row.runs[0].gflops:.1f}", f"{1000 / row.latency_ms:.1f}"]
        ticks = [TICK * (mark in row.marks) for mark in marks]
        return [row.name, *ticks, *(show(row.mean(metric)) for metric in METRICS), *cost]

    title = f"Scores and costs{synthetic_note(study.data.synthetic)}; GFLOPs for 640x640, frames/s for {study.timed_on}"
    header = ["row", *marks, *map(heading, METRICS), "M params", "GFLOPs", "frames/s"]
    return Table(title, header, list(map(cells, study.scored)))


def claims_table(study: StudyResult) -> Table | None:
    """Our figures beside a paper's claims, if the study has any."""
    if not any(row.claim for row in study.rows):
        return None
    title = f"Beside the paper's own claims, of which this study is no reproduction. {study.paper or ''}"
    rows = []
    for row in study.rows:
        verdict = row.estimate.verdict if row.estimate else None
        rows.append([row.name, show(row.mean("AP50")), verdict or "", row.claim or ""])
    header = ["row", f"our AP50{synthetic_note(study.data.synthetic)}", "our verdict on AP", "claimed"]
    return Table(title.strip(), header, rows)


def class_table(study: StudyResult) -> Table:
    """Each row's AP on each class."""
    classes = study.scored[0].scores[0].classes
    rows = []
    for name, item in classes.items():
        scores = [show(row.mean("AP", name)) for row in study.scored]
        rows.append([name, str(item.boxes), *scores])
    header = ["class", "val boxes", *(row.name for row in study.scored)]
    return Table(f"AP by class{synthetic_note(study.data.synthetic)}", header, rows)


def scene_table(study: StudyResult) -> Table:
    """Each row's AP on each scene."""

    def mean_ap(row: RowResult, place: int) -> str:
        figures = [figure for item in row.diagnoses if (figure := item.scenes[place].AP) is not None]
        return show(sum(figures) / len(figures) if figures else None)

    shown = shown_row(study)
    diagnosis = shown.diagnoses[shown.best_seed]
    rows = []
    for place, scene in enumerate(diagnosis.scenes):
        counts = map(str, (scene.images, scene.boxes, scene.false, scene.missed))
        scores = [mean_ap(row, place) for row in study.scored]
        rows.append([scene.name, *counts, *scores])
    kind = "scene" if diagnosis.has_groups else "stretch of images (the data has no groups)"
    title = f"AP by {kind}; false and missed detections are those of {shown.name}"
    return Table(title, ["scene", "images", "boxes", "false", "missed", *(row.name for row in study.scored)], rows)


def shown_row(study: StudyResult) -> RowResult:
    """The row whose mistakes the report shows."""
    return study.row(study.winner) or study.scored[0]


def study_tables(study: StudyResult) -> list[Table]:
    """The tables that the terminal and a notebook show."""
    tables = (verdict_table(study), effect_table(study), tick_table(study), claims_table(study), class_table(study))
    return [table for table in tables if table]


def study_records(study: StudyResult) -> list[dict[str, Any]]:
    """One flat record of numbers for each row."""

    def record(row: RowResult) -> dict[str, Any]:
        run = row.runs[0] if row.runs else None
        return {
            "row": row.name,
            "model": row.model,
            "winner": row.name == study.winner,
            **{metric: row.mean(metric) for metric in METRICS},
            "AP_spread": row.spread(),
            "reference": row.reference,
            **{name: getattr(row.estimate, name, None) for name in Estimate.model_fields},
            **{name: getattr(run, name, None) for name in ("steps", "parameters", "gflops")},
            "latency_ms": row.latency_ms,
            **{f"AP of {name}": row.mean("AP", name) for name in study.scored[0].scores[0].classes},
            "synthetic": study.data.synthetic,
            "failure": row.failure,
        }

    return list(map(record, study.rows))
