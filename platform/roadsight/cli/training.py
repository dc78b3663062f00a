from typing import Annotated

from typer import Argument, Option

from roadsight.api import training as api
from roadsight.cli import options
from roadsight.cli.output import ProgressLine, print_json, print_scores, print_study


def train(
    data: options.Data,
    out: Annotated[str, Option(metavar="DIR", help="Where the run goes; the model is DIR/model.")],
    model: options.ModelName = None,
    scale: options.Scale = None,
    weights: options.Weights = None,
    blocks: options.Blocks = None,
    classes: options.Classes = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    config: Annotated[str | None, Option(metavar="FILE", help="YAML settings; flags win over it.")] = None,
    recipe: options.Recipe = None,
    image_size: options.ImageSize = None,
    batch: options.Batch = None,
    seed: Annotated[int | None, Option(help="Fixes the starting weights and every sample.")] = None,
    format: options.Format = None,
    num_workers: options.NumWorkers = None,
    gpus: options.Gpus = None,
    address: options.RayAddress = None,
    as_json: options.Json = False,
) -> None:
    """Train one model. The same command resumes an interrupted run, or reuses a finished one."""
    settings = options.given(model=model, classes=classes, recipe=recipe, image_size=image_size, batch=batch, seed=seed)
    settings |= options.given(scale=scale, weights=weights, blocks=blocks)
    settings |= options.given(epochs=epochs, minutes=minutes, steps=steps)
    settings |= options.given(config=config, format=format, num_workers=num_workers, gpus=gpus, address=address)
    result = api.train(data, out, on_progress=ProgressLine(), **settings)
    if as_json:
        print_json(result.model_dump(mode="json", exclude={"history"}))
    else:
        print_scores(result.scores)
        print(f"Model: {result.model}")


def ablate(
    study: Annotated[str, Argument(metavar="STUDY", help="A YAML file, or a built-in study's name.")] = "demo",
    data: Annotated[str | None, Option("--data", metavar="DATA", help="Replaces the study's data.")] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="By default runs/ and the study's name.")] = None,
    changes: Annotated[str | None, Option(help="Replaces the study's rows, as in p2,eiou,p2+eiou.")] = None,
    seeds: Annotated[int | None, Option(min=1, max=1000, help="How many seeds each row gets.")] = None,
    model: options.ModelName = None,
    scale: options.Scale = None,
    weights: options.Weights = None,
    blocks: options.Blocks = None,
    classes: options.Classes = None,
    epochs: options.Epochs = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    recipe: options.Recipe = None,
    image_size: options.ImageSize = None,
    batch: options.Batch = None,
    format: options.Format = None,
    num_workers: options.NumWorkers = None,
    gpus: options.Gpus = None,
    address: options.RayAddress = None,
    runs_per_gpu: Annotated[
        int | None, Option(help="Runs side by side on a GPU; by default up to 4 small ones.")
    ] = None,
    ray: Annotated[bool, Option(help="Without Ray, rows are trained in this process.")] = True,
    as_json: options.Json = False,
) -> None:
    """Train a baseline and changes to it; write a table, a report and the winning model."""
    settings = options.given(model=model, classes=classes, recipe=recipe, image_size=image_size, batch=batch)
    settings |= options.given(scale=scale, weights=weights, blocks=blocks)
    settings |= options.given(epochs=epochs, minutes=minutes, steps=steps, data=data, out=out, format=format)
    settings |= options.given(num_workers=num_workers, gpus=gpus, address=address, runs_per_gpu=runs_per_gpu)
    settings |= options.given(changes=changes and changes.split(","), seeds=seeds and list(range(seeds)))
    result = api.ablate(study, use_ray=ray, on_progress=ProgressLine(), **settings)
    if as_json:
        print_json(result.model_dump(mode="json", exclude={"rows": {"__all__": {"runs": {"__all__": {"history"}}}}}))
    else:
        print_study(result)
