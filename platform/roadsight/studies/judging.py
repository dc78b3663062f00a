"""Verdicts on a study's rows, and its winner."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roadsight.studies.comparison import Estimate, Evidence, estimate
from roadsight.studies.results import RowResult
from roadsight.studies.study import DEFAULT_MARGIN

_SAME_COST = 1.02


class Judgement(NamedTuple):
    rows: list[RowResult]
    effects: dict[str, Estimate]
    winner: RowResult | None
    winner_against: dict[str, Estimate]


def judge(
    rows: Sequence[RowResult],
    factors: Mapping[str, Collection[str]],
    latency_limit: float | None,
    margin: float = DEFAULT_MARGIN,
) -> Judgement:
    """`factors` has, for each change of a factorial design, the rows that have it.

    The best mean wins, unless a cheaper row is shown to lose less than the fraction `margin` of its AP.
    """
    scored = [row for row in rows if row.scores]
    trained = [row for row in scored if row.runs]
    evidence = _evidence(scored)

    def between(these: Collection[str], those: Collection[str], comparisons: int) -> Estimate:
        contrast = [(row.name in these) / len(these) - (row.name in those) / len(those) for row in scored]
        return estimate(evidence, contrast, comparisons)

    names = {row.name for row in scored}
    pairs = {row.name: row.reference for row in scored if row.reference and row.reference in names}
    factors = factors if len(factors) > 1 and len(scored) == len(rows) else {}  # a gap would unbalance the means
    comparisons = len(pairs) + len(factors)
    estimates = {name: between([name], [reference], comparisons) for name, reference in pairs.items()}
    effects = {
        change: between(having, {row.name for row in trained} - set(having), comparisons)
        for change, having in factors.items()
    }

    allowed = [row for row in trained if not latency_limit or (row.latency_ms or 0) <= latency_limit]
    winner, against_best, level = None, {}, set()
    if best := max(allowed, key=_mean, default=None):
        rivals = [row.name for row in allowed if row is not best]
        against_best = {name: between([name], [best.name], len(rivals)) for name in rivals}
        level = {best.name, *(name for name in rivals if against_best[name].verdict != "worse")}
        winner = _winner(best, allowed, against_best, margin)

    given = [row.name for row in scored if not row.runs]
    # Any trained row might have won, so each counts as a comparison.
    against = {name: between([winner.name], [name], len(trained) * len(given)) for name in given if winner}
    judged = [
        row.model_copy(
            update={
                "estimate": estimates.get(row.name),
                "against_best": against_best.get(row.name),
                "is_level_with_best": row.name in level,
            }
        )
        for row in rows
    ]
    return Judgement(judged, effects, winner, against)


def _winner(
    best: RowResult, allowed: Sequence[RowResult], against_best: Mapping[str, Estimate], margin: float
) -> RowResult:
    lows = {name: item.low for name, item in against_best.items() if item.low is not None}
    close = [row for row in allowed if row is best or lows.get(row.name, -np.inf) > -margin * _mean(best)]
    least = min(row.frame_gflops or 0 for row in close)
    return max((row for row in close if (row.frame_gflops or 0) <= least * _SAME_COST), key=_mean)


def _mean(row: RowResult) -> float:
    return row.mean() or 0


def _evidence(rows: Sequence[RowResult]) -> Evidence:
    seeds, scenes = max(len(row.scores) for row in rows), rows[0].diagnoses[0].scenes
    without = [[[scene.AP_of_the_rest for scene in diagnosis.scenes] for diagnosis in row.diagnoses] for row in rows]
    return Evidence(
        AP=np.array([np.broadcast_to(row.figures("AP"), seeds) for row in rows]),
        AP_without=np.array([np.broadcast_to(np.array(row, dtype=float), (seeds, len(scenes))) for row in without]),
        scene_weights=np.array([scene.weight for scene in scenes]),
        is_trained=np.array([bool(row.runs) for row in rows]),
    )
