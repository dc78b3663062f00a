"""`labels/SPLIT/NAME.txt` and `data.yaml`."""

import posixpath

import numpy as np
import yaml

from data_connectors.dataset import Dataset, Record
from data_connectors.formats.yolo import DIFFICULT_MARK, IGNORED_FOLDER
from data_connectors.records import Mask
from data_connectors.storage import Store


def write(dataset: Dataset, out: Store) -> list[str]:
    """Write a dataset's labels as YOLO text, and return remarks on what had to change."""

    def write_labels(record: Record) -> None:
        name = f"{posixpath.splitext(record.key.partition('/')[2])[0]}.txt"
        out.write(f"labels/{name}", _rows(record, ~record.ignored))
        if record.ignored.any():
            out.write(f"{IGNORED_FOLDER}/{name}", _rows(record, record.ignored))

    out.map(write_labels, dataset.records)
    description = {
        **{split: f"images/{split}" for split in dataset.split_names},
        "names": dict(enumerate(dataset.classes)),
        **({"synthetic": True} if dataset.synthetic else {}),
    }
    out.write("data.yaml", yaml.safe_dump(description, allow_unicode=True, sort_keys=False).encode())

    remarks = []
    if ignored := int(dataset.columns.ignored.sum()):
        remarks.append(
            f"YOLO has no ignored regions. The {ignored} here are in {IGNORED_FOLDER}/, which roadsight reads; "
            "other tools will take them for background"
        )
    if dataset.class_ids:
        remarks.append("YOLO has no place for COCO's ids; classes are numbered from 0")
    return remarks


def _rows(record: Record, chosen: Mask) -> bytes:
    corners = record.boxes[chosen].reshape(-1, 2, 2) / (record.width, record.height)
    fractions = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]]).tolist()
    marks = [f" {DIFFICULT_MARK}" * (place in record.difficult) for place in np.flatnonzero(chosen).tolist()]
    rows = zip(record.labels[chosen].tolist(), fractions, marks, strict=True)
    return "".join(f"{label} {x:.9g} {y:.9g} {w:.9g} {h:.9g}{mark}\n" for label, (x, y, w, h), mark in rows).encode()
