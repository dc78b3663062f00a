"""A sheet of training samples with their boxes."""

import math

import numpy as np

from data_connectors.augment.renderer import BatchRenderer
from data_connectors.cache import FrameCache
from data_connectors.images import Pixels
from data_connectors.loader import outcome
from roadsight.reports.drawing import PALETTE, Mark, marked
from roadsight.training.run import Run

_SHEET_SIDE, _GAP = 2000, 6
_IGNORED = "#dddddd"


def sample_sheet(run: Run, samples: int) -> Pixels:
    """The first samples of `run`, exactly as it would see them. Ignored regions are pale."""
    plan = run.plan
    params = run.stream().draw_params(range(samples), max((plan.steps or 10**9) * plan.batch, samples))
    cache: FrameCache[Pixels] = FrameCache(run.dataset.store, np.asarray)
    frames = [future.result() for future in cache.request(params.sources)]
    cache.close()
    pixels = np.empty((samples, params.height, params.width, 3), np.uint8)
    BatchRenderer(plan.config.augment.transforms).render(params, frames, pixels)

    marks: list[list[Mark]] = [[] for _ in range(samples)]
    for box, number, valid_mask, sample in zip(*outcome(params, frames).labels, strict=True):
        look = (plan.detector.classes[number], PALETTE[number % len(PALETTE)]) if valid_mask else ("", _IGNORED)
        marks[sample].append(Mark(box.tolist(), *look))
    columns = math.ceil(math.sqrt(samples))
    zoom = max(round(_SHEET_SIDE / columns / params.width), 1)
    cells = [marked(sample, own, zoom) for sample, own in zip(pixels, marks, strict=True)]
    cells += [np.full_like(cells[0], 255)] * (-samples % columns)
    spaced = np.pad(cells, ((0, 0), (0, _GAP), (0, _GAP), (0, 0)), constant_values=255)
    return np.concatenate([np.concatenate(row, axis=1) for row in np.split(spaced, len(cells) // columns)])
