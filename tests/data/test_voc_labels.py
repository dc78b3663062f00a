import pytest

from data_connectors.dataset import ANY_CLASS
from data_connectors.errors import DataError
from data_connectors.reader import open_dataset, read_labels
from tests.data.samples import SIZE, boxes, kinds, named_boxes
from tests.support import voc_xml, write_files


def test_voc_spellings_decimals_and_ignored_objects(tmp_path):
    objects = [
        ("car", 1.5, 2, 10, 20),
        ("Car", 3, 4, 5, 6),
        ("car ", 7, 8, 9, 10, "difficult"),
        ("DontCare", 0, 0, 5, 5),
    ]
    dataset = open_dataset(
        write_files(tmp_path, {"JPEGImages/a.png": (64, 48), "Annotations/a.xml": voc_xml(*objects)})
    )
    record = dataset.records[0]
    assert (dataset.classes, record.width, record.height) == (("car",), 64, 48)
    assert boxes(dataset)[0] == (0, [1.5, 2, 10, 20])
    assert record.labels.tolist() == [0, 0, 0, ANY_CLASS]
    assert record.ignored.tolist() == [False, False, True, True]


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("<annotation><object>", "not well-formed"),
        ("<annotation><object/></annotation>", ":1: <object> has no <bndbox"),
    ],
)
def test_bad_voc_is_refused(tmp_path, xml, cause):
    with pytest.raises(DataError, match=rf"a\.xml.*{cause}"):
        open_dataset(write_files(tmp_path, {"a.jpg": (9, 9), "a.xml": xml}))


def test_voc_problems_have_their_lines(tmp_path):
    objects = [("car", 1, 1, 5, 5), ("car", 1, 1, 500, 5), ("", 1, 1, 5, 5), ("car", "1,500", 1, 5, 5)]
    xml = "\n" + voc_xml(*objects).replace("<object>", "\n<!-- <object> --><object>")
    dataset = read_labels(write_files(tmp_path, {"a.jpg": SIZE, "a.xml": xml}))
    assert [(problem.where, problem.fatal) for problem in dataset.problems] == [
        ("a.xml:5", True),
        ("a.xml:6", True),
        ("a.xml:4", False),
    ]


def test_voc_tags_in_capitals_and_a_wrong_size(tmp_path):
    xml = voc_xml(("car", 1, 1, 5, 5)).replace("object", "Object").replace(">0</width", ">9</width")
    dataset = open_dataset(write_files(tmp_path, {"a.jpg": SIZE, "a.xml": xml.replace(">0</height", ">9</height")}))
    assert (named_boxes(dataset), kinds(dataset)) == ([("car", 1, 1, 5, 5)], {"image of another size": 1})
    assert dataset.records[0].width == 200


def test_fractions_in_a_format_of_pixels_are_refused(tmp_path):
    with pytest.raises(DataError, match="voc counts pixels, not fractions"):
        open_dataset(write_files(tmp_path, {"a.jpg": SIZE, "a.xml": voc_xml(("car", 0.1, 0.1, 0.5, 0.5))}))
