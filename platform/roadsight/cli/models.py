from typing import Annotated

from typer import Argument, Option

from data_connectors.storage import open_file, text_lines
from roadsight.api import inference as api
from roadsight.api.inputs import read_blocks
from roadsight.cli import options
from roadsight.cli.output import print_json, print_table


def models(
    names: Annotated[list[str] | None, Argument(help="Only these, with any changes: yolov5s+cam+nhn.")] = None,
    classes: Annotated[int, Option(min=1, max=100_000, help="The number of classes to count for.")] = 80,
    blocks: options.Blocks = None,
    as_json: options.Json = False,
) -> None:
    """List the models, with their parameters and GFLOPs at 640x640."""
    from model_defs.catalog import CHANGES, MODELS, resolve
    from model_defs.cost import cost
    from roadsight.tables import Table

    block_file = read_blocks(blocks)
    costs = {name: cost(resolve(name, block_file.blocks), classes, block_file) for name in names or MODELS}
    if as_json:
        print_json(
            [{"name": name, "parameters": size, "gflops": round(work, 2)} for name, (size, work) in costs.items()]
        )
        return
    rows = [[name, f"{size:,}", f"{work:.1f}"] for name, (size, work) in costs.items()]
    print_table(Table(f"Models at {classes} classes", ["name", "parameters", "GFLOPs"], rows))
    if names:
        return
    print("Changes, which follow a model's name after a +:")
    for name, change in CHANGES.items():
        print(f"  {name:<16}{change.__doc__}")
    print(f"  {'scale-n':<16}Another depth and width, from scale-n to scale-x.")
    print(f"  {'timm:NAME':<16}A pretrained backbone from timm, as in timm:resnet18.a1_in1k.")


def import_weights(
    file: Annotated[str, Argument(metavar="FILE", help="A YOLOv5 6.x or 7.0 .pt, or Darknet .weights.")],
    model: Annotated[str, Option(metavar="NAME", help="Its architecture: yolov5s, yolov4-tiny and so on.")],
    out: Annotated[str, Option(metavar="MODEL", help="The folder to write.")],
    cfg: Annotated[str | None, Option(metavar="FILE", help="Darknet's .cfg, for anchors and input size.")] = None,
    names: Annotated[
        str | None, Option(metavar="FILE", help="Class names, one a line, as in Darknet's .names.")
    ] = None,
) -> None:
    """Make a MODEL from your own YOLOv5 or Darknet weights. No code in the file is run."""
    classes = [line for _, line in text_lines(*open_file(names))] if names else None
    detector = api.import_weights(file, model, out, classes=classes, cfg=cfg)
    shown = ", ".join(detector.classes[:8]) + ", ..." * (len(detector.classes) > 8)
    print(f"{model} with {len(detector.classes)} classes ({shown}), at {detector.context} px: {out}")
