"""python benchmarks/scoring.py: COCO files in, figures out, against pycocotools."""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from timing import race

from roadsight.evaluation.coco_files import score_files

BOXES_PER_IMAGE, DETECTIONS_PER_BOX, CLASSES = 38, 4, 4


def write_files(truth: Path, results: Path, images: int) -> None:
    rng = np.random.default_rng(0)
    annotations, found = [], []
    for number in range(images * BOXES_PER_IMAGE):
        box = np.array([*rng.uniform(0, 900, 2), *rng.uniform(8, 120, 2)])
        where = {"image_id": number // BOXES_PER_IMAGE, "category_id": int(rng.integers(CLASSES))}
        annotations.append({"id": number + 1, **where, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": 0})
        guesses = (box + rng.normal(0, 2, (DETECTIONS_PER_BOX, 4))).round(2).tolist()
        found += [{**where, "bbox": guess, "score": rng.random()} for guess in guesses]
    listing = {"images": [{"id": key} for key in range(images)], "categories": [{"id": key} for key in range(CLASSES)]}
    truth.write_text(json.dumps({"info": {}, **listing, "annotations": annotations}))
    results.write_text(json.dumps(found))


def with_pycocotools(truth: Path, results: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(truth)
        run = COCOeval(coco, coco.loadRes(str(results)), "bbox")
        run.params.maxDets = [500]
        run.evaluate()
        run.accumulate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "truth.json"), Path(folder, "results.json")
        for images in (50, 1000):
            write_files(*files, images)
            contenders = {"roadsight": lambda: score_files(*files), "pycocotools": lambda: with_pycocotools(*files)}
            race(f"{images * BOXES_PER_IMAGE:,} boxes", contenders, rounds=3, warm_up=images < 100)
