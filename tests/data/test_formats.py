import pytest

from data_connectors.dataset import ANY_CLASS
from data_connectors.errors import DataError
from data_connectors.formats import FORMATS
from data_connectors.reader import open_dataset, read_labels
from tests.data.samples import (
    CAR_ROW,
    KITTI_ROW,
    ONE_CAR,
    SIZE,
    boxes,
    coco_json,
    kinds,
    named_boxes,
    vehicle_info,
    yolo,
)
from tests.support import voc_xml, write_files


@pytest.mark.parametrize(
    ("folder", "format", "images", "counts"),
    [
        ("hit-uav", "voc", 1000, {"Car": 2370, "Person": 4675, "Bicycle": 1768}),
        ("kit-aerial", "yolo", 65, {"car": 2546, "bus": 25, "minibus": 22}),
        ("kitti", "kitti", 60, {"Car": 175, "Pedestrian": 25}),
        ("formats/yolo-roboflow", "yolo", 10, {"Vehicle": 83}),
    ],
)
def test_real_datasets(shared_data, folder, format, images, counts):
    dataset = open_dataset(shared_data / folder)
    assert (dataset.format, len(dataset.records)) == (format, images)
    assert dataset.box_counts().items() >= counts.items()
    assert len(dataset.split("train")) > len(dataset.split("val"))


def test_real_visdrone(shared_data):
    dataset = open_dataset(shared_data / "formats/visdrone")
    assert (dataset.format, sum(dataset.box_counts().values())) == ("visdrone", 263)
    assert named_boxes(dataset)[0] == ("car", 871, 572, 925, 664)
    assert (dataset.columns.labels == ANY_CLASS).sum() == 2


def test_real_bit_vehicle_labels(shared_data):
    dataset = read_labels(shared_data / "formats/bit-vehicle")
    assert (dataset.format, len(dataset.records)) == ("bit-vehicle", 9850)
    assert kinds(dataset) == {"repeated box": 1, "no images": 1}  # one of the 5,921 sedans is there twice
    counts = {"Sedan": 5920, "SUV": 1392, "Microbus": 883, "Truck": 823, "Bus": 558, "Minivan": 476}
    assert dataset.box_counts() == counts
    with pytest.raises(DataError, match=r"labels but no images, such as vehicle_0000001\.jpg"):
        open_dataset(shared_data / "formats/bit-vehicle")


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "save",
    [
        lambda name, text: (name, text),
        lambda name, text: (name, "\ufeff" + text.replace("\n", "\r\n")),
        lambda name, text: (name, f"\n \n{text}\n\n"),
        lambda name, text: (name.upper(), text),
    ],
    ids=["clean", "windows", "blank lines", "capitals"],
)
def test_every_format_is_recognised_however_it_was_saved(tmp_path, format, save):
    files = dict(save(*file) if isinstance(file[1], str) else file for file in ONE_CAR[format].items())
    dataset = open_dataset(write_files(tmp_path, files | {".DS_Store": "x", "README.txt": "Cars."}))
    assert (dataset.format, named_boxes(dataset), kinds(dataset)) == (format, [("car", 80, 30, 120, 70)], {})


@pytest.mark.parametrize("format", sorted(FORMATS.keys() - {"bit-vehicle"}))
def test_utf16_is_read_where_xml_allows_it_and_else_refused_with_the_cause(tmp_path, format):
    for name, content in ONE_CAR[format].items():
        is_text = isinstance(content, str)
        write_files(tmp_path, {name: content.replace("utf-8", "utf-16").encode("utf-16") if is_text else content})
    if format in ("voc", "cvat", "ua-detrac"):
        assert named_boxes(open_dataset(tmp_path)) == [("car", 80, 30, 120, 70)]
    else:
        with pytest.raises(DataError, match="save it as UTF-8"):
            open_dataset(tmp_path)


def test_kitti_and_classes_left_out(tmp_path):
    rows = [("Car", "1 2 30 40"), ("DontCare", "5 5 9 9"), ("Van", "10 10 20 20")]
    files = {
        "training/image_2/0.png": (64, 48),
        "training/label_2/0.txt": "".join(KITTI_ROW.format(*row) for row in rows),
        "testing/image_2/0.png": (64, 48),
    }
    dataset = open_dataset(write_files(tmp_path, files))
    assert (dataset.classes, len(dataset.records)) == (("Car", "Van"), 1)
    assert boxes(dataset)[0] == (0, [1, 2, 30, 40])
    only_vans = dataset.with_classes(["van"]).records[0]
    assert only_vans.labels.tolist() == [ANY_CLASS, ANY_CLASS, 0]
    assert only_vans.ignored.tolist() == [True, True, False]


def test_two_formats_in_one_folder_need_a_choice(tmp_path):
    yolo(tmp_path, "0 .5 .5 .5 .5", **{"images/a.xml": voc_xml(("van", 1, 1, 5, 5))})
    with pytest.raises(DataError, match="voc and yolo"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path, "voc").classes == ("van",)


def test_the_fingerprint_notices_edits(tmp_path):
    prints = [open_dataset(yolo(tmp_path, "0 .5 .5 .5 .5")).fingerprint()]
    assert open_dataset(tmp_path).fingerprint() == prints[0]
    for edit in ({"labels/a.txt": "0 .5 .5 .5 .4"}, {"data.yaml": "names: [van]"}, {"images/a.jpg": (200, 100)}):
        prints.append(open_dataset(write_files(tmp_path, edit)).fingerprint())
    assert len(set(prints)) == 4


def test_visdrone_splits_flights_and_ignored_boxes(tmp_path):
    rows = "1,1,5,5,1,9,0,0,\n2,2,5,5,0,4,0,0\n3,3,5,5,0,0,0,0\n4,4,5,5,1,11,0,0"
    for part, flight in (("test-dev", 7), ("train", 8), ("val", 9)):
        folder, name = f"VisDrone2019-DET-{part}", f"000000{flight}_00001_d_0000001"
        write_files(tmp_path, {f"{folder}/images/{name}.jpg": SIZE, f"{folder}/annotations/{name}.txt": rows})
    dataset = open_dataset(tmp_path)
    assert [(r.split, r.group) for r in dataset.records] == [
        ("test", "0000007"),
        ("train", "0000008"),
        ("val", "0000009"),
    ]
    assert [box[0] for box in named_boxes(dataset)] == ["bus", "(car)", "(*)", "(*)"]


def test_bit_vehicle_with_none_one_and_two_vehicles(tmp_path):
    vehicles = {"a.jpg": [], "b.jpg": [(1, 2, 30, 40, "SUV")], "c.jpg": [(1, 2, 9, 9, "Bus"), (5, 6, 7, 8, "SUV")]}
    write_files(tmp_path, {"VehicleInfo.mat": vehicle_info(vehicles), **dict.fromkeys(vehicles, SIZE)})
    dataset = open_dataset(tmp_path)
    assert [len(record.boxes) for record in dataset.records] == [0, 1, 2]
    assert named_boxes(dataset, 1) == [("SUV", 1, 2, 30, 40)]
    with pytest.raises(DataError, match=r"VehicleInfo\.mat: not a whole MATLAB file"):
        open_dataset(write_files(tmp_path, {"VehicleInfo.mat": vehicle_info(vehicles)[:300]}))


def test_images_alone_are_refused_with_the_places_that_were_searched(tmp_path):
    with pytest.raises(DataError, match=r"(?s)found images but no labels.*gt/gt\.txt"):
        open_dataset(write_files(tmp_path, {"a.jpg": SIZE}))
    with pytest.raises(DataError, match=r"has coco labels\. Looked for a JSON file"):
        open_dataset(tmp_path, "coco")


@pytest.mark.parametrize(
    ("format", "files"),
    [
        ("kitti", {"images/a.jpg": SIZE, "labels/a.txt": f"\ufeff\n{CAR_ROW}"}),
        ("kitti", {"a.jpg": SIZE, "a.txt": CAR_ROW, "classes.txt": "car"}),
        ("yolo", {"train/a.jpg": SIZE, "train/a.txt": "0 .5 .5 .2 .4", "train/_darknet.labels": "car"}),
        ("yolo", ONE_CAR["yolo"] | {"notes.json": '{"categories": [{"id": 0, "name": "car"}], "info": {}}'}),
    ],
    ids=["tao", "kitti beside", "roboflow darknet", "label studio"],
)
def test_other_tools_exports(tmp_path, format, files):
    dataset = open_dataset(write_files(tmp_path, files))
    assert (dataset.format, named_boxes(dataset)) == (format, [("car", 80, 30, 120, 70)])


@pytest.mark.parametrize("name", ["Traffic light", "Traffic light, red", "big red bus", "Type 2", "Type 1", "Car"])
@pytest.mark.parametrize("score", ["", " 0.9"])
@pytest.mark.parametrize(("image", "label"), [("image_2/0.png", "label_2/0.txt"), ("images/0.png", "labels/0.txt")])
def test_a_kitti_class_may_have_several_words(tmp_path, name, score, image, label):
    row = KITTI_ROW.format(name, "80 30 120 70").strip() + score
    assert named_boxes(open_dataset(write_files(tmp_path, {image: SIZE, label: row}))) == [(name, 80, 30, 120, 70)]


@pytest.mark.parametrize(
    "other",
    [
        {"Annotations/b.xml": voc_xml(("car", 1, 1, 5, 5))},
        {"images/b.json": '{"shapes": [{"label": "car"}]}'},
        {"more.json": coco_json([(1, "b.jpg")], [(1, 1, [1, 1, 5, 5])])},
    ],
)
def test_an_image_that_is_labelled_in_another_format_is_not_background(tmp_path, other):
    more = {"images/b.jpg": SIZE, "images/c.jpg": SIZE, "images/d.jpg": SIZE, "labels/d.txt": ""}
    dataset = open_dataset(yolo(tmp_path, "0 .5 .5 .5 .5", **more, **other) / "data.yaml")
    assert [record.key for record in dataset.records] == ["images/a.jpg", "images/c.jpg", "images/d.jpg"]
    assert kinds(dataset) == {"labels in another format": 1, "no label file": 1}


def test_a_blank_line_among_mots_classes_shifts_none(tmp_path):
    files = ONE_CAR["mot"] | {"gt/labels.txt": "bus\n\ncar"}
    assert named_boxes(open_dataset(write_files(tmp_path, files))) == [("car", 80, 30, 120, 70)]
