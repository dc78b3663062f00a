import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset, read_labels
from tests.data.samples import SIZE, boxes, kinds, named_boxes, splits, yolo
from tests.support import write_files


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 0.5 0.2 0.4\n",
        "\ufeff1 0.5 0.5 0.2 0.4\r\n\r\n",
        "\n1\t0.5\t.5  2e-1 0.4 ",
        "1.0 0.5 0.5 0.2 0.4,",
        "1,0.5,0.5,0.2,0.4\n,,,,\n",
        '"1","0.5","0.5","0.2","0.4"',
        "1; 0.5; 0.5; 0.2; 0.4\r",
        "1 0.4 0.3 0.6 0.3 0.6 0.7 0.4 0.7",
        "1 0.4 0.3 0.6 0.3 0.5 0.7",
        "1 0,5 0,500 0,2 0,4",
        "1;0,5;0,5;0,2;0,4",
    ],
)
def test_yolo_rows_as_people_save_them(tmp_path, text):
    assert boxes(open_dataset(yolo(tmp_path, text))) == [(1, [80, 30, 120, 70])]


def test_faulty_boxes_are_repaired_and_counted(tmp_path):
    dataset = open_dataset(yolo(tmp_path, "0 0.98 0.5 0.1 0.1\n0 0.98 0.5 0.1 0.1\n0 0.5 0.5 0 0.1"))
    assert boxes(dataset) == [(0, [186, 45, 200, 55])]
    assert [problem[:2] for problem in dataset.problems] == [
        ("box leaves the image", "labels/a.txt:1"),
        ("repeated box", "labels/a.txt:2"),
        ("empty box", "labels/a.txt:3"),
    ]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 100 50 20 20", "looks like pixels"),
        ("7 0.5 0.5 0.1 0.1", "class 7 has no name"),
        ("0.5 0.5 0.5 0.1 0.1", "class 0.5 has no name"),
        ("0 0,5 0,5 1,000 0,1", "'1,000' is not a number"),
        ("0 nan 0.5 0.1 0.1", "'nan' is not a number"),
        ("0 0.5 0.5 0.1", "has 4 fields"),
        ("0 0.7 0.7 0.1 0.1 0.9 1", "has 7 fields"),
    ],
)
def test_bad_yolo_rows_are_refused_with_file_line_and_cause(tmp_path, row, cause):
    with pytest.raises(DataError, match=rf"labels/a\.txt:2: .*{cause}"):
        open_dataset(yolo(tmp_path, f"0 0.5 0.5 0.1 0.1\n{row}"))


def test_images_without_labels(tmp_path):
    dataset = open_dataset(yolo(tmp_path, "", **{"images/b.jpg": (9, 9)}))
    assert (len(dataset.records), kinds(dataset)) == (2, {"no label file": 1})
    with pytest.raises(DataError, match=r"2 of 3 images .* Looked for labels/NAME.txt"):
        open_dataset(write_files(tmp_path, {"images/c.jpg": (9, 9)}))


def test_keypoints_are_not_mistaken_for_a_polygon(tmp_path):
    description = {"data.yaml": "names: [car]\nkpt_shape: [2, 3]"}
    assert boxes(open_dataset(yolo(tmp_path, "0 .5 .5 .2 .4 .1 .1 2 .9 .9 1", **description))) == [
        (0, [80, 30, 120, 70])
    ]


def test_every_bad_row_is_listed_and_the_first_is_the_error(tmp_path):
    yolo(tmp_path, "0 9 9 9 9\n0 .5 .5 .1 .1\n\n5 .5 .5 .1 .1", **{"images/b.jpg": SIZE, "labels/b.txt": b"\xff"})
    dataset = read_labels(tmp_path)
    assert [problem.where for problem in dataset.problems] == ["labels/a.txt:1", "labels/a.txt:4", "labels/b.txt"]
    assert dataset.box_counts() == {"car": 1, "bus": 0}
    with pytest.raises(DataError, match=r"labels/a\.txt:1: 9 looks like pixels.* 2 more"):
        open_dataset(tmp_path)


def test_label_files_without_an_image_are_named_but_lists_are_not(tmp_path):
    others = {"labels/gone.txt": "", "labels/old/x.txt": "", "labels/classes.txt": "car", "labels/README.txt": "hi"}
    dataset = read_labels(yolo(tmp_path, "", **others))
    assert [problem.where for problem in dataset.problems if not problem.fatal] == [
        "labels/gone.txt",
        "labels/old/x.txt",
    ]


def test_a_triangle_on_the_edge_is_known_by_the_other_polygons(tmp_path):
    others = {"images/b.jpg": SIZE, "labels/b.txt": "0 .1 .1 .5 .1 .5 .5 .1 .5"}
    assert boxes(open_dataset(yolo(tmp_path, "1 .4 .3 .6 .3 .5 1", **others))) == [(1, [80, 30, 120, 100])]


@pytest.mark.parametrize(
    "points",
    [".76 .76 2 .84 .84 2", ".76 .76 1 0 0 0", "0 0 0 0 0 0", ".76 .76 2", ".76 .76 .84 .84", ".76 .76 .9 .84 .84 .3"],
)
def test_a_pose_row_is_its_box_though_nothing_says_that_it_is_one(tmp_path, points):
    assert boxes(open_dataset(yolo(tmp_path, f"0 .8 .8 .1 .1 {points}"))) == [(0, [150, 75, 170, 85])]


@pytest.mark.parametrize(
    ("row", "box"),
    [("0 .3 .3 .35 .3 .35 .35 .3 .35", [60, 30, 70, 35]), ("0 .5 .5 .9 .5 1 .6 1 .9 .5 1", [100, 50, 200, 100])],
)
def test_a_polygon_is_not_mistaken_for_a_pose(tmp_path, row, box):
    assert boxes(open_dataset(yolo(tmp_path, row))) == [(0, box)]


def numbered(root, numbers, **more):
    rows = "".join(f"{number} .5 .5 .{place} .1\n" for place, number in enumerate(numbers, 1))
    return write_files(root, {"images/a.jpg": SIZE, "labels/a.txt": rows, **more})


@pytest.mark.parametrize(
    "lists",
    [
        {"one/data.yaml": "names: [car, truck]", "two/data.yaml": "names: [truck, car]"},
        {"one/classes.txt": "car\ntruck", "two/labels/classes.txt": "truck\ncar"},
        {"data.yaml": "names: [car, truck]", "two/data.yaml": "names: [truck, car]"},
        {"data.yaml": "names: [car, truck]", "two/obj.names": "truck"},
        {"classes.txt": "car\ntruck", "two/data.yaml": "names: [Truck, car]"},
    ],
)
def test_each_export_in_a_folder_keeps_its_own_classes(tmp_path, lists):
    for export in ("one", "two"):
        numbered(tmp_path / export, [0])
    dataset = open_dataset(write_files(tmp_path, lists))
    assert [dataset.classes[label].lower() for label in dataset.columns.labels] == ["car", "truck"]
    assert (len(dataset.classes), kinds(dataset)) == (2, {})


def test_each_export_in_a_folder_keeps_its_own_splits(tmp_path):
    for export, (train, val) in {"one": "ab", "two": "ba"}.items():
        write_files(tmp_path / export, {"data.yaml": f"names: [car]\ntrain: ../{train}/images\nval: ../{val}/images"})
        for folder in "ab":
            numbered(tmp_path / export / folder, [0])
    assert list(splits(open_dataset(tmp_path)).values()) == ["train", "val", "val", "train"]


@pytest.mark.parametrize("rival", [{"labels/classes.txt": "truck\ncar"}, {"data (1).yaml": "names: [truck, car]"}])
def test_two_orders_of_classes_for_the_same_labels_are_refused(tmp_path, rival):
    with pytest.raises(DataError, match=r"data\.yaml and .* (different numbers|each describe a dataset)"):
        open_dataset(numbered(tmp_path, [0], **{"data.yaml": "names: [car, truck]"}, **rival))
    assert named_boxes(open_dataset(tmp_path / "data.yaml"))[0][0] == "car"


@pytest.mark.parametrize(
    ("text", "numbers", "names"),
    [
        ("car\n\ntruck\nbus\n", [0, 2, 3], ["car", "truck", "bus"]),
        ("car\n\ntruck\nbus\n", [0, 1, 2], ["car", "truck", "bus"]),
        ("\ncar\ntruck", [1, 2], ["car", "truck"]),
        ("car\r\r\ntruck\r\r\n\r\r\n", [0, 1], ["car", "truck"]),
    ],
)
def test_a_blank_line_among_the_classes_shifts_none(tmp_path, text, numbers, names):
    assert [box[0] for box in named_boxes(open_dataset(numbered(tmp_path, numbers, **{"classes.txt": text})))] == names


def test_a_blank_line_that_may_or_may_not_count_is_refused(tmp_path):
    with pytest.raises(DataError, match=r"classes\.txt:2: class 2 is 'truck' if this blank line counts, and 'bus' if"):
        open_dataset(numbered(tmp_path, [0, 2], **{"classes.txt": "car\n\ntruck\nbus"}))


@pytest.mark.parametrize(("files", "count"), [({}, 11), ({"data.yaml": "nc: 12"}, 12), ({"data.yaml": "names:"}, 11)])
def test_classes_without_names_keep_their_numbers(tmp_path, files, count):
    dataset = open_dataset(numbered(tmp_path, [10, 2], **files))
    assert (dataset.classes, dataset.columns.labels.tolist()) == (tuple(map(str, range(count))), [10, 2])
    with pytest.raises(DataError, match="class 10 has no name"):
        open_dataset(write_files(tmp_path, {"data.yaml": "nc: 3"}))
