import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset
from tests.data.samples import KITTI_ROW, SIZE, boxes, coco_json, kinds
from tests.support import voc_xml, write_files

CORNERS = [(20, 20, 40, 40), (160, 60, 200, 100)]


def voc(root, real, corners=CORNERS, name="a"):
    """The labels state SIZE."""
    xml = voc_xml(*(("car", *box) for box in corners)).replace(">0</width", ">200</width")
    return write_files(root, {f"{name}.jpg": real, f"{name}.xml": xml.replace(">0</height", ">100</height")})


@pytest.mark.parametrize("factor", [0.5, 2])
def test_boxes_follow_an_image_that_was_resized(tmp_path, factor):
    real = int(200 * factor), int(100 * factor)
    voc(tmp_path, real, CORNERS[:1], "b")  # alone, this one's box could count in either size
    dataset = open_dataset(voc(tmp_path, real))
    expected = [(0, [side * factor for side in box]) for box in CORNERS]
    assert (boxes(dataset), boxes(dataset, 1)) == (expected, expected[:1])
    assert kinds(dataset) == {"image of another size": 2}


def test_coco_boxes_follow_too(tmp_path):
    files = {"a.jpg": (100, 50), "a.json": coco_json([(1, "a.jpg")], [(1, 1, [160, 60, 40, 40])])}
    assert boxes(open_dataset(write_files(tmp_path, files))) == [(0, [80, 30, 100, 50])]


@pytest.mark.parametrize(
    ("real", "corners"),
    [((400, 200), [(300, 150, 400, 200)]), ((100, 50), [(left, 0, left + 9, 50) for left in range(0, 90, 4)])],
)
def test_boxes_that_already_fit_the_image_stay(tmp_path, real, corners):
    assert boxes(open_dataset(voc(tmp_path, real, corners))) == [(0, list(box)) for box in corners]


@pytest.mark.parametrize(("real", "corners"), [((100, 200), CORNERS), ((64, 64), CORNERS), ((100, 50), CORNERS[:1])])
def test_images_whose_boxes_are_in_doubt_are_left_out_and_many_are_refused(tmp_path, real, corners):
    voc(tmp_path, SIZE, name="whole")
    assert [record.key for record in open_dataset(voc(tmp_path, real, corners)).records] == ["whole.jpg"]
    with pytest.raises(DataError, match=rf"2 of 3 images .* its labels say 200x100 and it is {real[0]}x{real[1]}"):
        open_dataset(voc(tmp_path, real, corners, "b"))


def test_labels_that_state_no_size_are_refused_if_many_boxes_miss_their_images(tmp_path):
    rows = "".join(KITTI_ROW.format("car", f"{left} 10 {left + 9} 30") for left in range(0, 200, 20))
    with pytest.raises(DataError, match="5 of 10 boxes lie outside their images, as after a resize"):
        open_dataset(write_files(tmp_path, {"image_2/0.png": (100, 50), "label_2/0.txt": rows}))
