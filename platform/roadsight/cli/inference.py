import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from data_connectors.errors import ImageError
from data_connectors.storage import Store, open_file
from roadsight.api import inference as api
from roadsight.cli import options
from roadsight.cli.output import ProgressLine, print_json, print_scores
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import DEFAULT_MIN_SCORE

if TYPE_CHECKING:
    from data_connectors.images import Pixels


def evaluate(
    model: options.Model,
    data: options.Data,
    split: Annotated[str, Option(help="train, val, test or all.")] = "val",
    format: options.Format = None,
    blocks: options.Blocks = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on a dataset with COCO's metrics."""
    print_scores(api.evaluate(model, data, split=split, format=format, blocks=blocks), as_json)


def score(
    truth: Annotated[str, Argument(metavar="TRUTH.json", help="COCO ground truth.")],
    detections: Annotated[str, Argument(metavar="DETECTIONS.json", help="COCO results.")],
    max_detections: Annotated[
        int | None,
        Option(min=1, max=10**9, help="For each class in each image: 500 by default, 100 in COCO's challenge."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Score any detector's COCO results file."""
    from roadsight.evaluation.coco_files import score_files

    print_scores(score_files(truth, detections, **options.given(max_detections=max_detections)), as_json)


def predict(
    model: options.Model,
    source: Annotated[str, Argument(metavar="SOURCE", help="An image, or a folder or S3 prefix of images.")],
    out: Annotated[str, Option(metavar="FILE.jsonl", help="Gets one line of JSON for each image.")],
    min_score: Annotated[float, Option(min=0, max=1, help="Leave out detections below this.")] = DEFAULT_MIN_SCORE,
    blocks: options.Blocks = None,
    as_json: options.Json = False,
) -> None:
    """Detect objects in images. Damaged images are named and passed over, and the exit status is then 1."""
    from roadsight.inference.sources import list_images, read_images

    store, keys = list_images(source)
    folder, file = _writable_lines_file(out)
    predictor, progress = api.load(model, blocks=blocks), ProgressLine()
    lines, names, failures, detections = [], [], [], 0

    def readable() -> Iterator["Pixels"]:
        for done, (key, pixels) in enumerate(read_images(store, keys), 1):
            progress.show(f"image {done}/{len(keys)}", is_last=done == len(keys))
            if isinstance(pixels, ImageError):
                failures.append(f"{key}: {pixels}")
            else:
                names.append(key)
                yield pixels

    for place, prediction in enumerate(predictor.predict_many(readable(), min_score)):
        prediction["image"] = names[place]
        detections += len(prediction["detections"])
        lines.append(f"{json.dumps(prediction)}\n".encode())
    if lines:
        folder.write(file, b"".join(lines))
    if as_json:
        print_json({"images": len(lines), "detections": detections, "unreadable": failures, "out": folder.locate(file)})
    elif lines:
        print(f"{detections} detections in {len(lines)} images: {folder.locate(file)}")
    if failures:
        raise RoadsightError("\n".join([f"{len(failures)} of {len(keys)} images could not be read", *failures]))


def _writable_lines_file(address: str) -> tuple[Store, str]:
    folder, file = open_file(address)
    if address.endswith("/") or Path(address).is_dir():
        raise RoadsightError(f"--out names a file, and '{address}' is a folder; try {address.rstrip('/')}/found.jsonl")
    if not file.lower().endswith(".jsonl") and (Path(address).exists() or folder.exists(file)):
        raise RoadsightError(f"{address} exists and is no .jsonl file, so it will not be overwritten")
    probe = f".{file}.probe"  # fail now, not after the last image
    folder.write(probe, b"")
    folder.delete(probe)
    return folder, file


COMMANDS = (evaluate, score, predict)
