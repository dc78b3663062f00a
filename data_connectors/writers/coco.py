"""`annotations/instances_SPLIT.json`, whose file names start from `images/SPLIT`."""

import json
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from data_connectors.dataset import ANY_CLASS, Dataset, class_key
from data_connectors.formats.common import DONT_CARE
from data_connectors.records import Columns, strings
from data_connectors.storage import Store

_DECIMALS = 6  # hides the rounding error of x2 - x1
_ANNOTATION = b'{"id": %b, "image_id": %b, "category_id": %b, "bbox": [%r, %r, %r, %r], "area": %r, "iscrowd": %d%b}'


def write(dataset: Dataset, out: Store) -> list[str]:
    """Write a dataset's labels as COCO JSON, and return remarks on what had to change."""
    regions = int((dataset.columns.labels == ANY_CLASS).sum())
    has_dont_care = regions or class_key(DONT_CARE) in dataset.class_ids
    names = [*dataset.classes, *([DONT_CARE] if has_dont_care else [])]  # last, where the label ANY_CLASS finds it
    own_ids = [dataset.class_ids.get(class_key(name)) for name in names]
    category_ids, changed = _distinct([b"" if own is None else json.dumps(own).encode() for own in own_ids])
    categories = [{"id": json.loads(key), "name": name} for key, name in zip(category_ids, names, strict=True)]
    info = {"synthetic": True} if dataset.synthetic else {}

    for split in dataset.split_names:
        columns = Columns.of(dataset.split(split))
        image_ids, changed_images = _distinct(columns.image_ids.tolist())
        box_ids, changed_boxes = _distinct(columns.box_ids.tolist())
        changed += changed_images + changed_boxes
        images = [
            {"id": json.loads(image_id), "file_name": key.split("/", 2)[2], "width": width, "height": height}
            for image_id, key, (width, height) in zip(
                image_ids, strings(columns.keys), columns.sizes.tolist(), strict=True
            )
        ]
        head = json.dumps({"info": info, "licenses": [], "categories": categories, "images": images})
        annotations = b",\n".join(_annotations(columns, image_ids, box_ids, category_ids))
        content = b'%b,\n"annotations": [\n%b\n]}\n' % (head.removesuffix("}").encode(), annotations)
        out.write(f"annotations/instances_{split}.json", content)

    remarks = []
    if regions:
        remarks.append(
            f"{regions} regions that are ignored for every class became crowds of a category {DONT_CARE}. "
            "Other tools will not ignore detections of other classes there"
        )
    if changed:
        remarks.append(f"{changed} ids were used twice, and the second use got a new one")
    return remarks


def _annotations(
    columns: Columns, image_ids: Sequence[bytes], box_ids: Sequence[bytes], category_ids: Sequence[bytes]
) -> Iterator[bytes]:
    """As text, a line each: millions of dictionaries would take gigabytes."""
    own_ids = iter(box_ids)
    for row, image_id in enumerate(image_ids):
        record = columns.record(row)
        sizes = record.boxes[:, 2:] - record.boxes[:, :2]
        figures = np.column_stack([record.boxes[:, :2], sizes, sizes.prod(axis=1)]).round(_DECIMALS).tolist()
        rows = zip(record.labels.tolist(), record.ignored.tolist(), figures, strict=True)
        for place, (label, ignored, box) in enumerate(rows):
            mark = b', "difficult": 1' * (place in record.difficult)
            yield _ANNOTATION % (next(own_ids), image_id, category_ids[label], *box, ignored, mark)


def _distinct(ids: Sequence[bytes]) -> tuple[list[bytes], int]:
    """Ids in JSON, with unused numbers for those that are empty or repeated, and how many were repeated."""
    taken = {key.strip(b'"') for key in ids}
    fresh = (key for number in count(1) if (key := b"%d" % number) not in taken)
    distinct, seen, repeated = [], set(), 0
    for key in ids:
        is_repeat = key.strip(b'"') in seen
        repeated += is_repeat
        distinct.append(next(fresh) if is_repeat or not key else key)
        if key:
            seen.add(key.strip(b'"'))
    return distinct, repeated
