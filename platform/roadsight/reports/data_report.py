"""What `data check` found, as tables and as a self-contained HTML page."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from data_connectors.check import Findings
from data_connectors.dataset import ANY_CLASS, Problem
from data_connectors.images import decode, resize
from data_connectors.storage import Store
from roadsight.reports.drawing import PALETTE
from roadsight.reports.pages import inline_jpeg, render
from roadsight.tables import Table

MAX_OF_A_KIND, MAX_TWINS, MAX_CLASSES = 200, 6, 12
_THUMBNAIL_SIDE = 320
_CELLS = 24
_SIDE_EDGES = 2 ** np.arange(1, 11.01, 0.25)  # from 2 to 2048 pixels


class _Bar(NamedTuple):
    label: str  # on the axis, for some bars
    title: str
    height: int


def class_table(figures: Mapping[str, Any]) -> Table:
    """Tabulate the boxes of each class in each split."""
    splits = figures["splits"]
    rows = []
    for name, count in figures["classes"].items():
        by_split = [f"{split['classes'][name]:,}" for split in splits.values()]
        rows.append([name, f"{count:,}", *by_split])
    for total in ("boxes", "images", "groups"):
        rows.append([f"all {total}", f"{figures[total]:,}", *(f"{split[total]:,}" for split in splits.values())])
    made = "" if figures["has_own_split"] else "; the data has no val split, so one was made"
    title = f"{figures['format']}: {figures['images']} images, {figures['boxes']} boxes{made}"
    return Table(title, ["class", "all", *splits], rows)


def size_table(figures: Mapping[str, Any]) -> Table | None:
    """Tabulate the boxes' widths and heights, if there are any boxes."""
    sizes = figures["box_sizes"]
    if not sizes["width"]:
        return None
    title = "Box sizes in pixels: {small:,} small (under 32x32), {medium:,} medium, {large:,} large".format(**sizes)
    rows = [[side, *(f"{length:g}" for length in sizes[side].values())] for side in ("width", "height")]
    return Table(title, ["", *sizes["width"]], rows)


def render_page(findings: Findings, figures: Mapping[str, Any]) -> bytes:
    """Render the HTML page of `data check`."""
    dataset, columns = findings.dataset, findings.dataset.columns
    by_kind: dict[str, list[Problem]] = defaultdict(list)
    for problem in findings.problems:
        by_kind[problem.kind].append(problem)
    has_class = columns.labels != ANY_CLASS
    centres = (columns.boxes[:, :2] + columns.boxes[:, 2:]) / 2 / columns.for_each_box(columns.sizes)
    places = np.histogramdd(centres[has_class], bins=_CELLS, range=[(0, 1), (0, 1)])[0].T

    return render(
        "data.html",
        dataset=dataset,
        figures=figures,
        tables=[table for table in (class_table(figures), size_table(figures)) if table],
        commonest=Counter(figures["classes"]).most_common(MAX_CLASSES),
        sides=_side_bars(np.sqrt(findings.box_sizes().prod(axis=1))),
        crowding=_crowding_bars(findings.boxes_per_image()),
        places=np.sqrt(places / max(places.max(), 1)).round(2).tolist(),
        problems=by_kind,
        most_of_a_kind=MAX_OF_A_KIND,
        twins=[
            (pair, _thumbnail(dataset.store, pair.key), _thumbnail(dataset.store, pair.other_key))
            for pair in findings.twins[:: max(len(findings.twins) // MAX_TWINS, 1)][:MAX_TWINS]
        ],
        colours=PALETTE,
    )


def _side_bars(sides: NDArray[np.float64]) -> list[_Bar]:
    counts = np.histogram(sides.clip(_SIDE_EDGES[0], _SIDE_EDGES[-1]), _SIDE_EDGES)[0].tolist()
    return [
        _Bar("" if place % 4 else f"{low:.0f}", f"{low:.0f} to {high:.0f} px", count)
        for place, (low, high, count) in enumerate(zip(_SIDE_EDGES, _SIDE_EDGES[1:], counts, strict=False))
    ]


def _crowding_bars(boxes_per_image: NDArray[np.int64]) -> list[_Bar]:
    step = int(boxes_per_image.max()) // 40 + 1
    counts = np.bincount(boxes_per_image // step, minlength=10).tolist()
    bars = []
    for place, count in enumerate(counts):
        low = place * step
        span = f"{low} to {low + step - 1}" if step > 1 else str(low)
        bars.append(_Bar("" if place % 5 else str(low), f"{span} boxes", count))
    return bars


def _thumbnail(store: Store, key: str) -> str:
    pixels = decode(store.read(key))
    return inline_jpeg(resize(pixels, _THUMBNAIL_SIDE / max(pixels.shape[:2])))
