"""python benchmarks/large_frames.py MODEL DATA: AP on 4K frames stitched from DATA's val images, and on those alone.

The images, which must be of one size, lie at another offset in each frame, so that no seam lines up with a tile or with
the network's grid. Offsets alone move AP by some thousandths, so several layouts are scored.
"""

import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import roadsight
from data_connectors.dataset import ANY_CLASS, Dataset
from data_connectors.images import BACKGROUND, decode
from data_connectors.reader import open_dataset

WIDTH, HEIGHT, LAYOUTS = 3840, 2160, 8


def stitch(dataset: Dataset, folder: Path, layout: int) -> None:
    """Writes a COCO dataset. Ignored regions become crowds."""
    records, rng = list(dataset.split("val")), np.random.default_rng(layout)
    width, height = records[0].width, records[0].height
    columns, rows = (WIDTH - 1) // width, (HEIGHT - 1) // height
    images, boxes = [], []
    for number, start in enumerate(range(0, len(records), columns * rows)):
        frame = np.full((HEIGHT, WIDTH, 3), BACKGROUND, np.uint8)
        x, y = rng.integers([WIDTH - columns * width, HEIGHT - rows * height]).tolist()
        places = itertools.product(range(y, y + rows * height, height), range(x, x + columns * width, width))
        for (top, left), record in zip(places, records[start:], strict=False):
            frame[top : top + height, left : left + width] = decode(dataset.store.read(record.key))
            for (x1, y1, x2, y2), label, ignored in zip(record.boxes, record.labels, record.ignored, strict=True):
                box = {"image_id": number, "bbox": [left + x1, top + y1, x2 - x1, y2 - y1], "iscrowd": int(ignored)}
                labels = range(len(dataset.classes)) if label == ANY_CLASS else [int(label)]
                boxes += [box | {"category_id": own} for own in labels]
        Image.fromarray(frame).save(folder / f"{number}.png", compress_level=1)
        images.append({"id": number, "file_name": f"{number}.png", "width": WIDTH, "height": HEIGHT})
    categories = [{"id": label, "name": name} for label, name in enumerate(dataset.classes)]
    annotations = [box | {"id": place} for place, box in enumerate(boxes)]
    (folder / "val.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )


if __name__ == "__main__":
    model, data = sys.argv[1:]
    single, losses = roadsight.evaluate(model, data).AP, []
    print(f"single images  AP {single:.4f}")
    for layout in range(LAYOUTS):
        with tempfile.TemporaryDirectory() as scratch:
            stitch(open_dataset(data), Path(scratch), layout)
            whole, shrunk = (roadsight.evaluate(model, scratch, split="all", image_size=size) for size in (None, 640))
            print(f"4K frames      AP {whole.AP:.4f}, and {shrunk.AP:.4f} if shrunk to 640 px")
            losses.append(single - whole.AP)
    print(f"lost           AP {np.mean(losses):.4f} ({min(losses):.4f} to {max(losses):.4f})")
