"""How well each way of choosing anchors fits a run's boxes."""

from typing import NamedTuple, get_args

import numpy as np

from data_connectors.input_config import object_sizes
from model_defs.anchors import Fitting, Sizes, covered_fraction, fit_anchors, mean_iou, published_anchors
from roadsight.errors import RoadsightError
from roadsight.reports.pages import GREY, Chart, Trace, axis, colour, render
from roadsight.tables import Table
from roadsight.training.run import Run

MAX_PLOTTED_BOXES = 5000
_SYMBOLS = ("x", "square-open", "diamond-open", "circle-open")


class AnchorFit(NamedTuple):
    method: str
    best_possible_recall: float
    mean_iou: float
    anchors: list[tuple[float, float]]


def box_sizes(run: Run) -> Sizes:
    """The sizes of the training boxes, at the scale at which the run sees them."""
    return object_sizes(run.dataset.split("train"), run.plan.input_config.scaling)


def anchor_fits(run: Run) -> list[AnchorFit]:
    """Measure how well each method's anchors fit the training boxes."""
    spec, sizes = run.plan.detector.spec, box_sizes(run)
    if not spec.anchor_count:
        raise RoadsightError(f"{run.plan.detector.name} takes no anchors; give a --model that does, such as yolov5n")
    sets = {"coco": published_anchors(spec)}
    sets |= {method: fit_anchors(sizes, spec.anchor_count, method) for method in get_args(Fitting)}
    ratio = run.plan.config.loss.anchor_ratio
    return [
        AnchorFit(
            method, covered_fraction(sizes, np.array(anchors), ratio), mean_iou(sizes, np.array(anchors)), anchors
        )
        for method, anchors in sets.items()
    ]


def anchor_table(run: Run, fits: list[AnchorFit]) -> Table:
    """Tabulate the result of `anchor_fits`."""
    scaling = run.plan.input_config.scaling
    scale = (
        f"a long side of {scaling.long_side} px" if scaling.long_side else f"{scaling.factor:.0%} of the frames' size"
    )
    rows = []
    for fit in fits:
        sizes = " ".join(f"{width:.0f}x{height:.0f}" for width, height in fit.anchors)
        rows.append([fit.method, f"{fit.best_possible_recall:.4f}", f"{fit.mean_iou:.3f}", sizes])
    title = f"Anchors for {run.plan.detector.name} on the training boxes, at {scale}"
    return Table(title, ["method", "best possible recall", "mean IoU", "width x height"], rows)


def anchor_page(run: Run, fits: list[AnchorFit]) -> bytes:
    """Render an HTML page that plots each set of anchors over the boxes."""

    def points(name: str, sizes: Sizes, **marker: object) -> Trace:
        widths, heights = sizes.round(1).T.tolist()
        return {"name": name, "x": widths, "y": heights, "mode": "markers", "marker": marker}

    sizes = np.random.default_rng(0).permutation(box_sizes(run))[:MAX_PLOTTED_BOXES]
    traces = [points("boxes", sizes, color=GREY, size=4, opacity=0.3)]
    traces += [
        points(fit.method, np.array(fit.anchors), color=colour(place), size=12, symbol=symbol, line={"width": 2})
        for place, (fit, symbol) in enumerate(zip(fits, _SYMBOLS, strict=True))
    ]
    layout = {
        "xaxis": axis("width, px", type="log", dtick="D2"),
        "yaxis": axis("height, px", type="log", dtick="D2"),
        "height": 620,
    }
    charts = [Chart("Boxes and anchors", traces, layout)]
    return render("anchors.html", address=run.plan.data.address, fits=anchor_table(run, fits), charts=charts)
