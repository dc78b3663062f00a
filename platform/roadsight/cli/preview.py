from typing import Annotated

from typer import Option

from data_connectors.storage import open_file
from roadsight.api import training as api
from roadsight.cli import options
from roadsight.cli.data import DataArgument
from roadsight.errors import RoadsightError

_MARK = b"roadsight data preview"


def preview(
    data: DataArgument,
    out: Annotated[str, Option(metavar="FILE.jpg", help="Gets the sheet of samples.")] = "preview.jpg",
    samples: Annotated[int, Option(min=1, max=64, help="How many.")] = 16,
    config: options.Config = None,
    recipe: options.Recipe = None,
    classes: options.Classes = None,
    image_size: options.ImageSize = None,
    seed: Annotated[int | None, Option(help="The run's seed; 0 by default.")] = None,
    format: options.Format = None,
) -> None:
    """Draw the first samples that training would see, with their boxes."""
    from data_connectors.images import encode_jpeg
    from roadsight.reports.preview import sample_sheet

    store, key = open_file(out)
    if not key.lower().endswith((".jpg", ".jpeg")):
        raise RoadsightError(f"--out names a .jpg file, and not '{out}'")
    if store.exists(key) and _MARK not in store.read(key, first_bytes=100):
        raise RoadsightError(f"{store.locate(key)} exists and is no preview, so it will not be overwritten")
    settings = options.given(recipe=recipe, classes=classes, image_size=image_size, seed=seed)
    run = api.plan(data, config=config, format=format, **settings)
    if store.locate(key).startswith(run.dataset.store.locate("")):
        raise RoadsightError(f"{store.locate(key)} would become one of the dataset's images; choose another --out")
    store.write(key, encode_jpeg(sample_sheet(run, samples), comment=_MARK))
    print(f"{samples} samples of {run.plan.input_config.width}x{run.plan.input_config.height}: {store.locate(key)}")
