from typing import Annotated

from typer import Argument, Option

from roadsight.api import batch, exporting
from roadsight.api import inference as api
from roadsight.cli import options
from roadsight.cli.output import ProgressLine, print_json, print_scores
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import DEFAULT_IOU, Backend, ExportFormat

BackendOption = Annotated[Backend, Option(help="auto takes OpenVINO on a CPU, and PyTorch on a GPU.")]
Tiles = Annotated[
    bool | None,
    Option(help="Search a frame much larger than training's at their scale. By default, if objects would be lost."),
]
ImageSize = Annotated[
    int | None, Option(min=32, max=8192, help="Resize each frame to this long side, whatever is lost.")
]
_Scored = Annotated[str | None, Option(help="Score only these of the model's classes, as a,b.")]
_Merge = Annotated[str | None, Option(help="Give classes of the data the model's names, as Vehicle=Car,Van=Car.")]


def evaluate(
    model: options.Model,
    data: options.Data,
    split: Annotated[str, Option(help="train, val, test or all.")] = "val",
    classes: _Scored = None,
    merge: _Merge = None,
    format: options.Format = None,
    backend: BackendOption = "auto",
    tiles: Tiles = None,
    image_size: ImageSize = None,
    blocks: options.Blocks = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on a dataset with COCO's metrics."""
    scores = api.evaluate(
        model,
        data,
        split=split,
        classes=options.items(classes),
        merge=options.renamings(merge),
        format=format,
        backend=backend,
        tiles=tiles,
        image_size=image_size,
        blocks=blocks,
    )
    print_scores(scores, as_json)


def score(
    truth: Annotated[str, Argument(metavar="TRUTH.json", help="COCO ground truth.")],
    detections: Annotated[str, Argument(metavar="DETECTIONS.json", help="COCO results.")],
    max_detections: Annotated[
        int | None,
        Option(min=1, max=10**9, help="For each class in each image: all by default, 100 in COCO's challenge."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score any detector's COCO results file."""
    from roadsight.evaluation.coco_files import score_files

    print_scores(score_files(truth, detections, max_detections), as_json)


def predict(
    model: options.Model,
    source: Annotated[str, Argument(metavar="SOURCE", help="An image, a video, or a folder or S3 prefix of images.")],
    out: Annotated[
        str | None,
        Option(metavar="FILE.jsonl", help="Gets a line of JSON for each image or frame; FILE.json gets COCO results."),
    ] = None,
    annotated: Annotated[
        str | None, Option(metavar="DIR|FILE.mp4", help="Gets the pictures, or the video, with boxes drawn on.")
    ] = None,
    min_score: Annotated[
        float | None, Option(min=0, max=1, help="Leave out detections below this. The default was chosen on val.")
    ] = None,
    iou: Annotated[
        float | None, Option(min=0, max=1, help=f"The most that two boxes of a class overlap: {DEFAULT_IOU}.")
    ] = None,
    classes: Annotated[str | None, Option(help="Keep only these classes, as a,b.")] = None,
    every: Annotated[int, Option(min=1, metavar="N", help="Take every Nth frame of a video.")] = 1,
    coco_ids: Annotated[
        str | None, Option(metavar="TRUTH.json", help="COCO results take this file's image and category ids.")
    ] = None,
    backend: BackendOption = "auto",
    tiles: Tiles = None,
    image_size: ImageSize = None,
    num_workers: Annotated[int | None, Option(min=1, help="Run on Ray Data, with this many workers.")] = None,
    address: options.RayAddress = None,
    blocks: options.Blocks = None,
    as_json: options.Json = False,
) -> None:
    """Detect objects in images or a video. Damaged images are named and passed over, and the exit status is then 1."""
    line = ProgressLine()
    summary = batch.predict(
        model,
        source,
        out=out,
        annotated=annotated,
        min_score=min_score,
        iou=iou,
        classes=None if classes is None else [name.strip() for name in classes.split(",")],
        every=every,
        coco_ids=coco_ids,
        backend=backend,
        tiles=tiles,
        image_size=image_size,
        num_workers=num_workers,
        address=address,
        blocks=blocks,
        on_progress=lambda done, total, rate: line.show(f"image {done}/{total}  {rate:.1f} a second", done == total),
    )
    if as_json:
        print_json(summary._asdict())
    elif summary.images:
        places = " and ".join(filter(None, (summary.out, summary.annotated)))
        print(f"{summary.detections} detections in {summary.images} images: {places}")
    if summary.unreadable:
        raise RoadsightError("\n".join([f"could not read {len(summary.unreadable)} of the files", *summary.unreadable]))


def export(
    model: options.Model,
    out: Annotated[str, Option(metavar="DIR", help="Gets the exported network, in a folder that is a MODEL too.")],
    format: Annotated[ExportFormat | None, Option(help="onnx if not given, or openvino with --int8.")] = None,
    int8: Annotated[bool, Option("--int8", help="Quantise, calibrating on the train split.")] = False,
    data: Annotated[
        str | None,
        Option("--data", metavar="DATA", help="Measure the change of AP on its val split. INT8 uses the model's own."),
    ] = None,
    data_format: options.Format = None,
    classes: _Scored = None,
    merge: _Merge = None,
    blocks: options.Blocks = None,
    as_json: options.Json = False,
) -> None:
    """Export a YOLO model for ONNX or OpenVINO, and check the result against the original."""
    result = exporting.export(
        model,
        out,
        format=format,
        int8=int8,
        data=data,
        data_format=data_format,
        classes=options.items(classes),
        merge=options.renamings(merge),
        blocks=blocks,
    )
    if as_json:
        return print_json(result._asdict())
    if result.AP_change is not None:
        print(f"AP on val: {result.AP_fp32:.4f} in fp32, {result.AP:.4f} exported ({result.AP_change:+.4f})")
    return print(f"Network: {result.network}\nModel:   {result.model}")


COMMANDS = (evaluate, score, predict, export)
