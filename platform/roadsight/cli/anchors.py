from typing import Annotated

from typer import Option

from roadsight.api import training as api
from roadsight.cli import options
from roadsight.cli.output import print_json, print_table


def anchors(
    data: options.Data,
    model: options.ModelName = None,
    per_level: Annotated[int | None, Option(help="Anchors for each of the model's outputs; 3 by default.")] = None,
    classes: options.Classes = None,
    config: options.Config = None,
    recipe: options.Recipe = None,
    image_size: options.ImageSize = None,
    format: options.Format = None,
    plot: Annotated[str | None, Option(metavar="FILE.html", help="Gets a plot of the boxes and anchors.")] = None,
    as_json: options.Json = False,
) -> None:
    """Fit anchors by k-means, k-means++ and evolution, at the scale that training would use, beside COCO's."""
    from roadsight.documents import read_settings
    from roadsight.reports.anchor_report import anchor_fits, anchor_page, anchor_table
    from roadsight.reports.pages import page_place
    from roadsight.training.config import ANCHORED_MODEL

    if not (model or (config and read_settings(config).keys() & {"model", "weights"})):
        model = ANCHORED_MODEL
    place = page_place(plot, "anchors") if plot else None
    settings = options.given(model=model, anchors_per_level=per_level, classes=classes, recipe=recipe)
    run = api.plan(data, config=config, format=format, **settings | options.given(image_size=image_size))
    fits = anchor_fits(run)
    if place:
        place[0].write(place[1], anchor_page(run, fits))
    if as_json:
        print_json([fit._asdict() for fit in fits])
    else:
        print_table(anchor_table(run, fits))
        print(f"Train {run.plan.detector.name} with one by setting `anchors: METHOD` in a --config file.")
