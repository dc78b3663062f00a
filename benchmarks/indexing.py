"""python benchmarks/indexing.py [IMAGES]: index, reopen and plan on 100,000 images of 50 boxes, and on a tenth."""

import json
import os
import pickle
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from data_connectors.images import encode_jpeg
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store

BOXES_PER_IMAGE, FRAMES_PER_VIDEO, WIDTH, HEIGHT = 50, 200, 640, 512
CLASSES = ("car", "van", "truck", "bus")

# As labelImg writes it, with the fields that we have no use for.
VOC_OBJECT = """\t<object>
\t\t<name>{}</name>
\t\t<pose>Unspecified</pose>
\t\t<truncated>0</truncated>
\t\t<difficult>0</difficult>
\t\t<bndbox>
\t\t\t<xmin>{}</xmin>
\t\t\t<ymin>{}</ymin>
\t\t\t<xmax>{}</xmax>
\t\t\t<ymax>{}</ymax>
\t\t</bndbox>
\t</object>
"""


def scenes(images: int) -> Iterator[tuple[str, list[list[int]]]]:
    """Each image's name, and its boxes as class, x, y, width, height."""
    rng = np.random.default_rng(0)
    for number in range(images):
        boxes = rng.integers((0, 0, 0, 6, 6), (len(CLASSES), WIDTH - 60, HEIGHT - 60, 60, 60), (BOXES_PER_IMAGE, 5))
        yield "v{}_{}".format(*divmod(number, FRAMES_PER_VIDEO)), boxes.tolist()


def write_yolo(root: Path, images: int) -> None:
    (root / "classes.txt").write_text("\n".join(CLASSES))
    for name, boxes in scenes(images):
        rows = (
            f"{c} {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} {w / WIDTH:.6f} {h / HEIGHT:.6f}\n"
            for c, x, y, w, h in boxes
        )
        (root / f"labels/{name}.txt").write_text("".join(rows))


def write_voc(root: Path, images: int) -> None:
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    for name, boxes in scenes(images):
        objects = "".join(VOC_OBJECT.format(CLASSES[c], x, y, x + w, y + h) for c, x, y, w, h in boxes)
        (root / f"labels/{name}.xml").write_text(f"<annotation>\n\t{size}\n{objects}</annotation>\n")


def write_coco(root: Path, images: int) -> None:
    listed = [
        {"id": number, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT}
        for number, (name, _) in enumerate(scenes(images))
    ]
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    annotations = (
        f'{{"id": {image * BOXES_PER_IMAGE + place}, "image_id": {image}, "category_id": {c}, '
        f'"bbox": [{x}.5, {y}.5, {w}.0, {h}.0], "area": {w * h}.0, "iscrowd": 0, "segmentation": []}}'
        for image, (_, boxes) in enumerate(scenes(images))
        for place, (c, x, y, w, h) in enumerate(boxes)
    )
    head = json.dumps({"images": listed, "categories": categories})[:-1]
    (root / "instances.json").write_text(f'{head}, "annotations": [{", ".join(annotations)}]}}')


def write_dataset(root: Path, format: str, images: int) -> None:
    for folder in ("images", "labels"):
        (root / folder).mkdir(parents=True)
    jpeg = encode_jpeg(np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    for name, _ in scenes(images):
        (root / f"images/{name}.jpg").write_bytes(jpeg)
    {"yolo": write_yolo, "voc": write_voc, "coco": write_coco}[format](root, images)


def sign_images(root: Path) -> None:
    """Hashes outlast the index, so after this a change of the labels times all but the decoding."""
    open_dataset(root)
    (root / "notes.txt").touch()


def time_opening(root: Path) -> tuple[float, int, float]:
    """Seconds, boxes, and the process's peak memory in GB."""
    started = time.perf_counter()
    boxes = len(open_dataset(root).columns.boxes)
    return time.perf_counter() - started, boxes, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def time_use(root: Path) -> tuple[float, float, int]:
    """Seconds to plan a run, microseconds for a Record, and the bytes that Ray would copy for each worker."""
    from roadsight.training.config import TrainConfig
    from roadsight.training.launch import InProcess, Resources
    from roadsight.training.planning import plan_run

    dataset, distributed = open_dataset(root), InProcess(Resources(gpus=0)).distributed
    started = time.perf_counter()
    plan_run(TrainConfig(), dataset, open_store(root.parent / "out"), distributed)
    planned = time.perf_counter()
    records = dataset.split("train")
    for index in range(len(records)):
        records[index]
    each = (time.perf_counter() - planned) / len(records)
    return planned - started, 1e6 * each, len(pickle.dumps(dataset, 5, buffer_callback=lambda _: None))


def afresh(work: Callable[..., Any], *arguments: object) -> Any:
    """In a new process, as each command is."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


if __name__ == "__main__":
    most = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    print("format  images     boxes  index s  peak GB  reopen s  plan s  Record us  copied bytes")
    for format in ("yolo", "voc", "coco"):
        for images in (most // 10, most):
            with tempfile.TemporaryDirectory() as folder:
                root, os.environ["ROADSIGHT_CACHE"] = Path(folder, "data"), folder
                afresh(write_dataset, root, format, images)
                afresh(sign_images, root)
                index, boxes, memory = afresh(time_opening, root)
                reopen, _, _ = afresh(time_opening, root)
                plan, record, copied = afresh(time_use, root)
                print(
                    f"{format:<6}{images:8}{boxes:10}{index:9.1f}{memory:9.1f}{reopen:10.2f}{plan:8.1f}"
                    f"{record:11.1f}{copied:14}",
                    flush=True,
                )
