import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset, read_labels
from tests.data.samples import SIZE, boxes, kinds, yolo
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
        ("0 0,5 0,5 0,1 0,1", "'0,5' is not a number"),
        ("0;0,5;0,5;0,1;0,1", "'0,5' is not a number"),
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
