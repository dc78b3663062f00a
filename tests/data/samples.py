"""Small datasets in each format, and ways to look at what was read."""

import io
import json
from collections import Counter

import numpy as np
import scipy.io

from data_connectors.dataset import ANY_CLASS
from tests.support import voc_xml, write_files

SIZE = (200, 100)
KITTI_ROW = "{} 0.00 0 1.85 {} 1.67 1.87 3.69 -16.53 2.39 58.49 1.57\n"
CAR_ROW = KITTI_ROW.format("car", "80 30 120 70")


def yolo(root, labels, **more):
    files = {"data.yaml": "names: [car, bus]", "images/a.jpg": SIZE, "labels/a.txt": labels}
    return write_files(root, files | more)


def coco_json(images, annotations=(), categories=((1, "car"),), **options):
    """Images are (id, file name), and annotations (image id, category id, bbox) with any more fields in a dict."""
    content = {
        "images": [{"id": key, "file_name": name, "width": SIZE[0], "height": SIZE[1]} for key, name in images],
        "annotations": [
            {"id": number, "image_id": image, "category_id": category, "bbox": box, **(more[0] if more else {})}
            for number, (image, category, box, *more) in enumerate(annotations)
        ],
        "categories": [{"id": key, "name": name} for key, name in categories],
    }
    return json.dumps(content, **options)


def vehicle_info(images):
    """A MATLAB struct array, from each image's name and its (left, top, right, bottom, category) rows."""

    def structs(names, rows):
        return np.array(rows, [(name, object) for name in names])

    entries = [
        (name, SIZE[1], SIZE[0], structs(("left", "top", "right", "bottom", "category"), vehicles), len(vehicles))
        for name, vehicles in images.items()
    ]
    file = io.BytesIO()
    scipy.io.savemat(file, {"VehicleInfo": structs(("name", "height", "width", "vehicles", "nVehicles"), entries)})
    return file.getvalue()


def detrac_xml(name, frames, regions=""):
    """`frames` maps a number to (vehicle type, left, top, width, height) rows."""
    target = (
        '<target id="1"><box left="{1}" top="{2}" width="{3}" height="{4}"/><attribute vehicle_type="{0}"/></target>'
    )
    body = "".join(
        f'<frame num="{number}"><target_list>\n{"".join(target.format(*row) for row in rows)}</target_list></frame>\n'
        for number, rows in frames.items()
    )
    return f'<sequence name="{name}">\n<ignored_region>{regions}</ignored_region>\n{body}</sequence>'


def cvat_xml(body, labels=("car", "bus")):
    listed = "".join(f"<label><name>{name}</name></label>" for name in labels)
    meta = f"<version>1.1</version><meta><task><labels>{listed}</labels></task></meta>"
    return f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{meta}\n{body}</annotations>'


# In every format, one image with a car from (80, 30) to (120, 70).
ONE_CAR = {
    "coco": {"a.jpg": SIZE, "labels.json": coco_json([(1, "a.jpg")], [(1, 1, [80, 30, 40, 40])], indent=1)},
    "voc": {"a.jpg": SIZE, "a.xml": voc_xml(("car", 80, 30, 120, 70))},
    "yolo": {"a.jpg": SIZE, "a.txt": "0 0.5 0.5 0.2 0.4\n", "obj.names": "car\n"},
    "kitti": {"image_2/0.png": SIZE, "label_2/0.txt": CAR_ROW},
    "visdrone": {"images/a.jpg": SIZE, "annotations/a.txt": "80,30,40,40,1,4,0,0\n"},
    "ua-detrac": {"MVI_1/img00001.jpg": SIZE, "MVI_1.xml": detrac_xml("MVI_1", {1: [("car", 80, 30, 40, 40)]})},
    "bit-vehicle": {"a.jpg": SIZE, "VehicleInfo.mat": vehicle_info({"a.jpg": [(80, 30, 120, 70, "car")]})},
    "cvat": {
        "images/a.jpg": SIZE,
        "annotations.xml": cvat_xml(
            '<image name="a.jpg"><box label="car" xtl="80" ytl="30" xbr="120" ybr="70"/></image>'
        ),
    },
    "mot": {"img1/000001.jpg": SIZE, "gt/gt.txt": "1,1,80,30,40,40,1,3,1\n"},
}


def boxes(dataset, index=0):
    record = dataset.records[index]
    return [(label, box) for label, box in zip(record.labels.tolist(), record.boxes.round(6).tolist(), strict=True)]


def named_boxes(dataset, index=0):
    """(class, x1, y1, x2, y2), with the class in brackets if the box is ignored, and * for every class."""
    names = ["*" if label == ANY_CLASS else dataset.classes[label] for label, _ in boxes(dataset, index)]
    rows = zip(names, dataset.records[index].ignored, boxes(dataset, index), strict=True)
    return [(f"({name})" if ignored else name, *box) for name, ignored, (_, box) in rows]


def kinds(dataset):
    return Counter(problem.kind for problem in dataset.problems)


def splits(dataset):
    return {record.key: record.split for record in dataset.records}
