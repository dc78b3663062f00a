"""Intervals for differences in AP that count the noise of both seeds and scenes. See docs/verdicts.md."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from roadsight.documents import Frozen
from roadsight.evaluation.coco import Floats

ERROR_RATE = 0.05  # for all of a study's comparisons together
MAX_SEEDS = 100


class Estimate(Frozen):
    """With one seed or one scene, there is no interval and no verdict."""

    difference: float
    low: float | None = None
    high: float | None = None
    verdict: Literal["better", "worse", "cannot tell"] | None = None
    seeds_needed: int | None = None  # to tell a difference of this size; None if more seeds would not be enough


class Evidence(NamedTuple):
    AP: Floats  # (rows, seeds)
    AP_without: Floats  # (rows, seeds, scenes): with one scene left out
    scene_weights: Floats
    is_trained: NDArray[np.bool_]  # (rows,); the others are the same on every seed


class _Noise(NamedTuple):
    seed_variance: float  # of one seed's difference
    seed_freedom: int  # degrees that each seed after the first adds
    scene_variance: float
    scene_freedom: float

    def reach(self, seeds: int, error_rate: float) -> float:
        """Half the interval's width. Each part has its own t quantile, which stays safe with few seeds or scenes."""
        freedoms = (self.seed_freedom * (seeds - 1), self.scene_freedom)
        variances = (self.seed_variance / seeds, self.scene_variance)
        return float(np.sqrt(np.square(stdtrit(freedoms, 1 - error_rate / 2)) @ variances))


def estimate(evidence: Evidence, contrast: Sequence[float] | Floats, comparisons: int) -> Estimate:
    """The sum of the rows' AP times their weights in `contrast`, as one of so many `comparisons`."""
    weights = np.asarray(contrast, dtype=float)
    difference = float((weights @ evidence.AP).mean())
    _, seeds, scenes = evidence.AP_without.shape
    if seeds < 2 or scenes < 2 or np.isnan(evidence.AP_without).any():
        return Estimate(difference=difference)
    noise, rate = _noise(evidence, weights), ERROR_RATE / comparisons
    reach = noise.reach(seeds, rate)
    interval = {"difference": difference, "low": difference - reach, "high": difference + reach}
    if abs(difference) > reach:
        return Estimate(**interval, verdict="better" if difference > 0 else "worse")
    enough = (more for more in range(seeds + 1, MAX_SEEDS + 1) if noise.reach(more, rate) < abs(difference))
    return Estimate(**interval, verdict="cannot tell", seeds_needed=next(enough, None))


def _noise(evidence: Evidence, weights: Floats) -> _Noise:
    by_seed = weights @ evidence.AP
    seed_variance, seed_freedom = float(by_seed.var(ddof=1)), 1
    if not weights[~evidence.is_trained].any():
        # A few seeds of two rows say little of their spread, so all rows are pooled, unless these two vary more.
        trained = evidence.AP[evidence.is_trained]
        residuals = trained - trained.mean(axis=0) - trained.mean(axis=1, keepdims=True) + trained.mean()
        seed_freedom = len(trained) - 1
        pooled = np.square(residuals).sum() / (seed_freedom * (len(by_seed) - 1))
        seed_variance = max(seed_variance, float(pooled * weights @ weights))

    without = np.tensordot(weights, evidence.AP_without, 1)
    mean = without.mean(axis=0)
    # The seeds' luck on single scenes is in the mean too, and has been counted above.
    luck = _jackknife(without - mean).sum() / (len(by_seed) * (len(by_seed) - 1))
    fractions = np.square(evidence.scene_weights)  # of the variance; where a few scenes dominate, it is poorly known
    scene_freedom = max(min(1 / fractions.sum() - 1, fractions.sum() ** 2 / np.square(fractions).sum()), 1)
    return _Noise(seed_variance, seed_freedom, max(float(_jackknife(mean) - luck), 0), scene_freedom)


def _jackknife(without: Floats) -> Floats:
    return (without.shape[-1] - 1) * without.var(axis=-1)
