from typing import Annotated

from typer import Option

from roadsight.cli import options
from roadsight.cli.output import print_json, print_table


def models(
    classes: Annotated[int, Option(min=1, max=100_000, help="The number of classes to count for.")] = 80,
    as_json: options.Json = False,
) -> None:
    """List the models, with their parameters and GFLOPs at 640x640."""
    from model_defs.catalog import BASELINES, CHANGES
    from model_defs.detector import cost
    from roadsight.reports.tables import Table

    costs = {name: cost(spec, classes) for name, spec in BASELINES.items()}
    if as_json:
        print_json(
            [{"name": name, "parameters": size, "gflops": round(work, 2)} for name, (size, work) in costs.items()]
        )
        return
    rows = [[name, f"{size:,}", f"{work:.1f}"] for name, (size, work) in costs.items()]
    print_table(Table(f"Models at {classes} classes", ["name", "parameters", "GFLOPs"], rows))
    print("Changes, which follow a model's name after a +:")
    for name, change in CHANGES.items():
        print(f"  {name:<16}{change.__doc__}")
