"""Make the shipped model, in stages that each leave their result in WORK."""

import logging
from pathlib import Path

import typer

from roadsight.inference.shipped import VEHICLES_FOLDER

from . import gathering, shipping, teacher, training
from .sources import SOURCES

app = typer.Typer(help=__doc__)


@app.command()
def gather(downloads: Path, work: Path) -> None:
    """Thin and shrink the sources, each of which is a folder of DOWNLOADS."""
    for source in SOURCES:
        gathering.gather(source, downloads, work)


@app.command()
def teach(
    work: Path, only: str | None = None, enlarged: float = teacher.ENLARGED, model: str = teacher.TEACHER
) -> None:
    """Have the teacher look for the vehicles that the labels miss. It needs the transformers package."""
    loaded = teacher.load_teacher(model)
    for source in SOURCES:
        if source.view != "above" and only in (None, source.name):  # COCO has no views from above
            teacher.ask_teacher(loaded, source, work, enlarged)


@app.command()
def assemble(work: Path) -> None:
    """Write the dataset of each part of the training."""
    training.assemble_parts(work)


@app.command()
def train(work: Path, steps: int = 30_000, window: int = 512, batch: int = 64) -> None:
    """Train both parts. The defaults are for a GPU."""
    logging.basicConfig(level=logging.INFO)
    result = training.train_parts(work, steps, window=window, batch=batch)
    print(f"{result.model}: AP {result.scores.AP} on val")


@app.command()
def ship(model: Path, out: Path = VEHICLES_FOLDER) -> None:
    """Make MODEL, such as WORK/second/model, the one that `vehicles` names."""
    shipping.ship(model, out)


app()
