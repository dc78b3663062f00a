"""Options that several commands share."""

from typing import Annotated, Any

from typer import Argument, Option

from data_connectors.errors import DataError

Model = Annotated[
    str, Argument(metavar="MODEL", help="A model's folder, such as DIR/model, or vehicles for the shipped one.")
]
Data = Annotated[str, Option("--data", metavar="DATA", help="The labelled dataset.")]
Format = Annotated[
    str | None,
    Option(help="coco, voc, yolo, kitti, visdrone, ua-detrac, bit-vehicle, cvat or mot. Recognised if not given."),
]
Json = Annotated[bool, Option("--json", help="Print JSON alone on standard output.")]

ModelName = Annotated[str | None, Option(help="A name from `roadsight models`, with any changes: yolov5s+p2.")]
Scale = Annotated[str | None, Option(help="n, s, m, l or x: replaces a YOLO model's depth and width.")]
Weights = Annotated[str | None, Option(metavar="MODEL", help="Start from whatever fits of this model.")]
Blocks = Annotated[str | None, Option(metavar="FILE.py", help="A file of your own blocks. It is run as code.")]
Classes = Annotated[str | None, Option(help="The classes to learn, as a,b. Other objects become ignored regions.")]
Recipe = Annotated[
    str | None,
    Option(help="windows (the default), long, frames (whole frames), or a paper's: song, zhou, zhao, zhang."),
]
Config = Annotated[str | None, Option(metavar="FILE", help="YAML training settings; flags win over it.")]
Epochs = Annotated[int | None, Option(help="Length, in samples for each training image.")]
Minutes = Annotated[float | None, Option(help="Length, in minutes of training on this hardware.")]
Steps = Annotated[int | None, Option(help="Length, in optimizer steps.")]
ImageSize = Annotated[int | None, Option(help="Resize frames to this long side. Chosen from the boxes if not given.")]
Batch = Annotated[int | None, Option(help="Samples in a step, over all workers.")]

NumWorkers = Annotated[int | None, Option(help="DDP workers.")]
Gpus = Annotated[int | None, Option(help="GPUs in all, one for each worker; 0 trains on CPUs.")]
RayAddress = Annotated[str | None, Option(metavar="RAY", help="A Ray cluster to join: HOST:PORT or auto.")]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def items(listed: str | None) -> list[str]:
    return [item.strip() for item in (listed or "").split(",") if item.strip()]


def renamings(listed: str | None) -> dict[str, str]:
    pairs = [[name.strip() for name in item.split("=")] for item in items(listed)]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise DataError(f"--merge takes OLD=NEW,OLD=NEW with each old name once, and not '{listed}'")
    return dict(pairs)
