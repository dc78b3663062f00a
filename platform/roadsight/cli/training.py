from typing import Annotated

from typer import Argument, Option

from roadsight.api import repeating
from roadsight.api import training as api
from roadsight.cli import options
from roadsight.cli.output import ProgressLine, print_json, print_result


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
    config: options.Config = None,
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
        print_result(result)


def rerun(
    run: Annotated[str, Argument(metavar="RUN", help="DIR, DIR/model or DIR/runs/NAME.")],
    out: Annotated[str | None, Option(metavar="DIR", help="Where the repeat goes; by default DIR/reruns/N.")] = None,
    data: Annotated[str | None, Option("--data", metavar="DATA", help="The dataset, if it has moved.")] = None,
    weights: Annotated[str | None, Option(metavar="MODEL", help="The starting weights, if they have moved.")] = None,
    blocks: options.Blocks = None,
    gpus: options.Gpus = None,
    address: options.RayAddress = None,
    as_json: options.Json = False,
) -> None:
    """Repeat a run from its own record, and say what differs now."""
    from roadsight.evaluation.scores import show

    given = options.given(data=data, weights=weights, blocks=blocks, gpus=gpus, address=address)
    outcome = repeating.rerun(run, out, on_progress=ProgressLine(), **given)
    if as_json:
        print_json(outcome.model_dump(mode="json", exclude={"result": {"history"}, "original": {"history"}}))
        return
    print_result(outcome.result)
    print("Changed since the original:" if outcome.differences else "Nothing has changed since the original.")
    for difference in outcome.differences:
        print(f"  {difference.what}: {difference.then} -> {difference.now}")
    if outcome.original:
        verdict = "are the same, bit for bit" if outcome.same_weights else "differ"
        print(f"The weights {verdict}. The original had an AP of {show(outcome.original.scores.AP)}.")
