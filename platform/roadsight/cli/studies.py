from typing import Annotated, Any

from typer import Argument, Option

from roadsight.api import studies as api
from roadsight.cli import options
from roadsight.cli.output import ProgressLine, print_json, print_study, print_sweep
from roadsight.cli.registry import Registry

_Data = Annotated[str | None, Option("--data", metavar="DATA", help="Replaces the file's data.")]
_Out = Annotated[str | None, Option(metavar="DIR", help="By default runs/ and the file's name.")]
_Promote = Annotated[
    str | None,
    Option(metavar="NAME", help="Make the winner NAME@live, unless that is better."),
]
_RunsPerGpu = Annotated[
    int | None, Option(help="Runs side by side on a GPU; by default up to 4 small ones of a study, or 1 of a sweep.")
]


def ablate(
    study: Annotated[str, Argument(metavar="STUDY", help="A YAML file, or a built-in study's name.")] = "demo",
    data: _Data = None,
    out: _Out = None,
    changes: Annotated[str | None, Option(help="Replaces the study's changes, as in p2,eiou,p2+eiou.")] = None,
    design: Annotated[str | None, Option(help="one-at-a-time, cumulative, leave-one-out or factorial.")] = None,
    seeds: Annotated[int | None, Option(min=1, max=1000, help="How many seeds each row gets.")] = None,
    predictions: Annotated[
        str | None, Option(metavar="FILE.jsonl", help="Your present model's predictions on val, as one more row.")
    ] = None,
    max_latency_ms: Annotated[float | None, Option(help="No slower row can win.")] = None,
    margin: Annotated[
        float | None, Option(help="The fraction of the best AP that a cheaper winner may lose; 0.02 by default.")
    ] = None,
    promote: _Promote = None,
    registry: Registry = None,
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
    runs_per_gpu: _RunsPerGpu = None,
    ray: Annotated[bool, Option(help="Without Ray, rows are trained in this process.")] = True,
    as_json: options.Json = False,
) -> None:
    """Train a baseline and changes to it; say which gains are real; write a report and the winning model."""
    settings = _keywords(locals(), but=("study", "ray", "as_json"))
    settings |= options.given(changes=changes and changes.split(","), seeds=seeds and list(range(seeds)))
    result = api.ablate(study, use_ray=ray, on_progress=ProgressLine(), **settings)
    if as_json:
        bulky = {"diagnoses": True, "runs": {"__all__": {"history"}}}
        print_json(result.model_dump(mode="json", exclude={"rows": {"__all__": bulky}}))  # type: ignore[arg-type]
    else:
        print_study(result)


def tune(
    sweep: Annotated[str, Argument(metavar="SWEEP", help="A YAML file, default, anchors or demo.")] = "default",
    data: _Data = None,
    out: _Out = None,
    trials: Annotated[int | None, Option(help="How many in all; 20 by default.")] = None,
    promote: _Promote = None,
    registry: Registry = None,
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
    runs_per_gpu: _RunsPerGpu = None,
    as_json: options.Json = False,
) -> None:
    """Search settings with Ray Tune. A length is one trial's. The same command resumes the sweep."""
    result = api.tune(sweep, **_keywords(locals(), but=("sweep", "as_json")))
    if as_json:
        print_json(result.model_dump(mode="json") | {"best": result.best and result.best.model_dump(mode="json")})
    else:
        print_sweep(result)


def _keywords(arguments: dict[str, Any], but: tuple[str, ...]) -> dict[str, Any]:
    """The options that were given. They have the names of the API's keywords."""
    return options.given(**{name: value for name, value in arguments.items() if name not in but})
