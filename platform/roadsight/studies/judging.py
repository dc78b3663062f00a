"""Verdicts on a study's rows, and its winner."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roadsight.evaluation.diagnosis import Diagnosis
from roadsight.studies.comparison import Estimate, Evidence, estimate
from roadsight.studies.results import RowResult
from roadsight.studies.study import DEFAULT_MARGIN

_SAME_COST = 1.02


class Judgement(NamedTuple):
    rows: list[RowResult]
    effects: dict[str, Estimate]
    winner: RowResult | None
    winner_against: dict[str, Estimate]


class _Comparer:
    """Estimates differences in AP between the rows that have scores."""

    def __init__(self, scored: Sequence[RowResult]) -> None:
        self._names = [row.name for row in scored]
        self._evidence = _evidence(scored)

    def between(self, these: Collection[str], those: Collection[str], comparisons: int) -> Estimate:
        """The mean of `these` rows less that of `those`, as one of so many `comparisons`."""
        contrast = np.isin(self._names, list(these)) / len(these) - np.isin(self._names, list(those)) / len(those)
        return estimate(self._evidence, contrast, comparisons)


class _Ranking(NamedTuple):
    winner: RowResult | None
    against_best: dict[str, Estimate]
    level_with_best: set[str]


def judge(
    rows: Sequence[RowResult],
    factors: Mapping[str, Collection[str]],
    latency_limit: float | None,
    margin: float = DEFAULT_MARGIN,
) -> Judgement:
    """Compare each row with its reference, and choose the winner.

    Args:
        rows: All of a study's rows, with those that failed.
        factors: For each change of a factorial design, the names of the rows that have it.
        latency_limit: No slower row can win. In milliseconds.
        margin: The best mean wins, unless a cheaper row is shown to lose less than this fraction of its AP.
    """
    scored = [row for row in rows if row.scores]
    trained = [row for row in scored if row.runs]
    files = [row for row in scored if not row.runs]
    comparer = _Comparer(scored)

    if len(factors) < 2 or len(scored) < len(rows):  # a failed row would unbalance the means
        factors = {}
    references = _references(scored)
    comparisons = len(references) + len(factors)
    estimates = {name: comparer.between([name], [reference], comparisons) for name, reference in references.items()}
    effects = {}
    for change, having in factors.items():
        lacking = [row.name for row in trained if row.name not in having]
        effects[change] = comparer.between(having, lacking, comparisons)

    quick_enough = [row for row in trained if not latency_limit or (row.latency_ms or 0) <= latency_limit]
    ranking = _rank(quick_enough, comparer, margin)
    winner_against = {}
    if ranking.winner:
        comparisons = len(trained) * len(files)  # any trained row might have won
        for file in files:
            winner_against[file.name] = comparer.between([ranking.winner.name], [file.name], comparisons)

    judged = []
    for row in rows:
        verdicts = {
            "estimate": estimates.get(row.name),
            "against_best": ranking.against_best.get(row.name),
            "is_level_with_best": row.name in ranking.level_with_best,
        }
        judged.append(row.model_copy(update=verdicts))
    return Judgement(judged, effects, ranking.winner, winner_against)


def _references(scored: Sequence[RowResult]) -> dict[str, str]:
    """Each row's reference, where that has scores too."""
    names = {row.name for row in scored}
    return {row.name: row.reference for row in scored if row.reference and row.reference in names}


def _rank(rows: Sequence[RowResult], comparer: _Comparer, margin: float) -> _Ranking:
    if not rows:
        return _Ranking(None, {}, set())
    best = max(rows, key=_mean)
    against_best, level, close = {}, {best.name}, []
    for row in rows:
        if row is best:
            close.append(row)
            continue
        against_best[row.name] = difference = comparer.between([row.name], [best.name], len(rows) - 1)
        if difference.verdict != "worse":
            level.add(row.name)
        if difference.low is not None and difference.low > -margin * _mean(best):
            close.append(row)
    return _Ranking(_cheapest(close), against_best, level)


def _cheapest(rows: Sequence[RowResult]) -> RowResult:
    """Among rows of nearly the same cost, the best mean decides."""
    limit = min(map(_cost, rows)) * _SAME_COST
    return max((row for row in rows if _cost(row) <= limit), key=_mean)


def _mean(row: RowResult) -> float:
    return row.mean() or 0


def _cost(row: RowResult) -> float:
    return row.frame_gflops or 0


def _evidence(rows: Sequence[RowResult]) -> Evidence:
    seeds = max(len(row.scores) for row in rows)
    scenes = rows[0].diagnoses[0].scenes
    with_all_scenes = np.empty((len(rows), seeds))
    without_each_scene = np.empty((len(rows), seeds, len(scenes)))
    for place, row in enumerate(rows):
        # A file of predictions has one score, which is broadcast to every seed.
        with_all_scenes[place] = row.figures("AP")
        without_each_scene[place] = [_without_each_scene(diagnosis) for diagnosis in row.diagnoses]
    return Evidence(
        AP=with_all_scenes,
        AP_without=without_each_scene,
        scene_weights=np.array([scene.weight for scene in scenes]),
        is_trained=np.array([bool(row.runs) for row in rows]),
    )


def _without_each_scene(diagnosis: Diagnosis) -> list[float]:
    return [np.nan if scene.AP_of_the_rest is None else scene.AP_of_the_rest for scene in diagnosis.scenes]
