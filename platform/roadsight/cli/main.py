import logging
import sys
from collections.abc import Sequence

import typer

from roadsight.cli import anchors, dashboard, data, demo, inference, models, preview, serving, studies, training
from roadsight.errors import USER_ERRORS

app = typer.Typer(
    help="Train, compare and serve detectors of small vehicles. DATA, MODEL and DIR are paths or s3:// addresses.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    training.train,
    training.rerun,
    studies.ablate,
    studies.tune,
    dashboard.dashboard,
    anchors.anchors,
    *inference.COMMANDS,
    *serving.COMMANDS,
    models.models,
    models.import_weights,
    demo.demo,
):
    app.command()(command)
data.app.command()(preview.preview)
app.add_typer(data.app, name="data")


def main(arguments: Sequence[str] | None = None) -> None:
    log = logging.getLogger("roadsight")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="roadsight")
    except USER_ERRORS as error:
        sys.exit(f"error: {error}")
