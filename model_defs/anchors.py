"""Anchor sizes, as (width, height) in input pixels from smallest to largest."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from model_defs.spec import ModelSpec

Sizes = NDArray[np.floating]
Fitting = Literal["kmeans", "kmeans++", "evolution"]

_COCO = {
    4: [(5, 6), (8, 14), (15, 11)],
    8: [(10, 13), (16, 30), (33, 23)],
    16: [(30, 61), (62, 45), (59, 119)],
    32: [(116, 90), (156, 198), (373, 326)],
}
_YOLOV4 = _COCO | {
    8: [(12, 16), (19, 36), (40, 28)],
    16: [(36, 75), (76, 55), (72, 146)],
    32: [(142, 110), (192, 243), (459, 401)],
}
_TINY = {16: [(10, 14), (23, 27), (37, 58)], 32: [(81, 82), (135, 169), (344, 319)]}
MAX_BOXES = 20_000
MAX_ROUNDS = 100
_RESTARTS = 3
_GENERATIONS = 1000
_MUTATION_SPREADS = (0.3, 0.02)  # of a side's logarithm, in the first generation and in the last


def published_anchors(spec: ModelSpec) -> list[tuple[float, float]]:
    """The anchors that the family's authors clustered on COCO, three to a level. Other counts span the same range."""
    table = _YOLOV4 if spec.family == "yolov4" else _TINY if len(spec.strides) == 2 else _COCO
    count = spec.anchors_per_level
    places = np.linspace(0, 2, count) if count > 1 else [1]
    levels = [np.transpose(table[stride]) for stride in spec.strides] if spec.anchor_count else []
    return [(np.interp(at, range(3), w).item(), np.interp(at, range(3), h).item()) for w, h in levels for at in places]


def covered_fraction(sizes: Sizes, anchors: Sizes, max_ratio: float) -> float:
    """The fraction of boxes that at least one anchor would learn: the best possible recall."""
    ratio = sizes[:, None] / anchors
    return float((np.maximum(ratio, 1 / ratio).max(axis=2).min(axis=1) < max_ratio).mean())


def size_iou(sizes: Sizes, anchors: Sizes) -> Sizes:
    """IoU of every size with every anchor, when both share a centre."""
    overlap = np.minimum(sizes[:, None, 0], anchors[:, 0]) * np.minimum(sizes[:, None, 1], anchors[:, 1])
    return overlap / (sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - overlap)


def mean_iou(sizes: Sizes, anchors: Sizes) -> float:
    """Of each box with the anchor that fits it best."""
    return float(size_iou(sizes, anchors).max(axis=1).mean())


def fit_anchors(sizes: Sizes, count: int, method: Fitting = "kmeans++") -> list[tuple[float, float]]:
    """Cluster under the distance 1 - IoU. The seed is fixed, so runs on the same data share anchors."""
    rng = np.random.default_rng(0)
    sizes = np.maximum(sizes.astype(np.float64), 1.0)
    if len(sizes) > MAX_BOXES:
        sizes = rng.choice(sizes, MAX_BOXES, replace=False)
    if len(np.unique(sizes, axis=0)) < count:
        # Too few distinct sizes to cluster: add the neighbours that zooming will produce anyway.
        sizes = np.concatenate([sizes * zoom for zoom in np.geomspace(0.7, 1.4, count)])
    fits = [_refine(sizes, _seeds(sizes, count, method != "kmeans", rng)) for _ in range(_RESTARTS)]
    best = max(fits, key=lambda anchors: mean_iou(sizes, anchors))
    if method == "evolution":
        best = _evolve(sizes, best, rng)
    return [(round(width, 2), round(height, 2)) for width, height in best[best.prod(axis=1).argsort()].tolist()]


def _seeds(sizes: Sizes, count: int, spread: bool, rng: np.random.Generator) -> Sizes:
    if not spread:
        return rng.choice(np.unique(sizes, axis=0), count, replace=False)
    seeds = sizes[rng.integers(len(sizes), size=1)]
    while len(seeds) < count:
        weights = (1 - size_iou(sizes, seeds).max(axis=1)) ** 2
        seeds = np.vstack([seeds, rng.choice(sizes, p=weights / weights.sum())])
    return seeds


def _refine(sizes: Sizes, anchors: Sizes) -> Sizes:
    owners = None
    for _ in range(MAX_ROUNDS):
        nearest = size_iou(sizes, anchors).argmax(axis=1)
        if owners is not None and np.array_equal(nearest, owners):
            break
        owners = nearest
        for index in np.unique(owners):
            anchors[index] = sizes[owners == index].mean(axis=0)
    return anchors


def _evolve(sizes: Sizes, anchors: Sizes, rng: np.random.Generator) -> Sizes:
    """Mutate one anchor at a time, and keep what raises the mean IoU, which a cluster's mean does not maximise."""
    ious = size_iou(sizes, anchors).T.copy()
    fitness = ious.max(axis=0).mean()
    for spread in np.geomspace(*_MUTATION_SPREADS, _GENERATIONS):
        index = rng.integers(len(anchors))
        mutant, before = anchors[index] * np.exp(rng.normal(0, spread, 2)), ious[index].copy()
        ious[index] = size_iou(sizes, mutant[None])[:, 0]
        if (reached := ious.max(axis=0).mean()) > fitness:
            anchors[index], fitness = mutant, reached
        else:
            ious[index] = before
    return anchors
