"""UA-DETRAC, MOT, VisDrone's videos and CVAT."""

import pytest

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset
from tests.data.samples import SIZE, cvat_xml, detrac_xml, kinds, named_boxes, splits
from tests.support import write_files


def each_image(dataset):
    return [named_boxes(dataset, place) for place in range(len(dataset.records))]


def test_detrac_regions_cover_every_frame_and_sequences_stay_whole(tmp_path):
    frames = {1: [("car", 1.5, 2, 10, 10)], 2: [("bus", 0, 0, 5, 5)], 3: [("others", 0, 0, 9, 9)]}
    for part, name in (("Train", "MVI_1"), ("Train", "MVI_2"), ("Test", "MVI_3")):
        xml = detrac_xml(name, frames, '<box left="50" top="0" width="10" height="10"/>')
        images = {f"DETRAC-Images/{name}/img{number:05}.jpg": SIZE for number in (1, 3, 4)}
        write_files(tmp_path, {f"DETRAC-{part}-Annotations-XML/{name}.xml": xml, **images})
    dataset, region = open_dataset(tmp_path), ("(*)", 50, 0, 60, 10)
    assert each_image(dataset)[:3] == [[("car", 1.5, 2, 11.5, 12), region], [("others", 0, 0, 9, 9), region], [region]]
    sides = {(record.group, record.split) for record in dataset.records}
    assert sorted(split for _, split in sides) == ["test", "train", "val"]
    assert ("MVI_3", "test") in sides
    assert kinds(dataset) == {"frames without images": 3, "frames without labels": 3}


def test_a_bad_detrac_target_has_its_line(tmp_path):
    xml = detrac_xml("s", {1: [("car", 1, 1, 5, 5)], 2: [("car", "x", 1, 5, 5)]})
    with pytest.raises(DataError, match=r"s\.xml:6: 'x' is not a number"):
        open_dataset(write_files(tmp_path, {"s.xml": xml, "s/img1.jpg": SIZE, "s/img2.jpg": SIZE}))


def test_the_mot_benchmark(tmp_path):
    rows = "2,1,1,1,9,9,1,1,0.5\n1,2,2,2,9,9,0,3,1\n1,3,3,3,9,9,0,7,1\n1,4,4,4,9,9,0,9,1"
    for folder in ("train/MOT17-02-DPM", "train/MOT17-02-SDP", "test/MOT17-01-DPM"):
        write_files(tmp_path, {f"{folder}/img1/00000{number}.jpg": SIZE for number in (1, 2)})
        write_files(tmp_path, {f"{folder}/{'gt/gt' if 'train' in folder else 'det/det'}.txt": rows})
    dataset = open_dataset(tmp_path)
    assert each_image(dataset) == [[("(car)", 2, 2, 11, 11), ("(*)", 3, 3, 12, 12)], [("pedestrian", 1, 1, 10, 10)]] * 2
    assert ({record.group for record in dataset.records}, kinds(dataset)) == (
        {"MOT17-02"},
        {"folder without labels": 1},
    )


@pytest.mark.parametrize(
    ("names", "files", "label"),
    [
        (("000001", "000002"), {"gt/gt.txt": "2, 1, 1, 1, 9, 9, 1, 4.2, 3.5, 0"}, "object"),
        (("frame_000000", "frame_000001"), {"gt/gt.txt": "2,1,1,1,9,9,1,2,1", "gt/labels.txt": "car\nbus"}, "bus"),
        (("dawn 9", "dawn 10"), {"gt/gt.txt": "2 1 1 1 9 9"}, "object"),
    ],
)
def test_mot_from_other_tools(tmp_path, names, files, label):
    dataset = open_dataset(write_files(tmp_path, files | {f"img1/{name}.jpg": SIZE for name in names}))
    found = dict(zip(splits(dataset), each_image(dataset), strict=True))
    assert [found[f"img1/{name}.jpg"] for name in names] == [[], [(label, 1, 1, 10, 10)]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0,1,1,1,9,9,1,1,1", "gt.txt:1: frames count from 1"),
        ("1,1,1,1,9,9,1,40,1", "gt.txt:1: class 40 has no name"),
        ("1.5,1,1,1,9,9,1,1,1", "gt.txt:1: '1.5' is not a whole number"),
        ("5,1,1,1,9,9,1,1,1", "names do not say which frames they are"),
    ],
)
def test_bad_mot_is_refused(tmp_path, row, cause):
    with pytest.raises(DataError, match=cause):
        open_dataset(write_files(tmp_path, {"gt/gt.txt": row, "img1/dawn.jpg": SIZE}))


def test_visdrone_videos(tmp_path):
    files = {f"sequences/uav1_v/000000{number}.jpg": SIZE for number in (1, 2)}
    write_files(tmp_path / "VisDrone2019-VID-val", files | {"annotations/uav1_v.txt": "2,0,1,1,9,9,1,5,0,0"})
    dataset = open_dataset(tmp_path)
    assert (dataset.format, each_image(dataset)) == ("visdrone", [[], [("van", 1, 1, 10, 10)]])
    assert {(record.split, record.group) for record in dataset.records} == {("val", "uav1_v")}


def test_cvat_shapes_become_their_boxes(tmp_path):
    shapes = """<image id="0" name="frame_000000" width="200" height="100">
    <box label="car" xtl="10" ytl="40" xbr="50" ybr="60" rotation="90"><attribute name="parked">no</attribute></box>
    <polygon label="bus" points="5,9;20,1;11,30"/>
    <ellipse label="car" cx="50" cy="50" rx="20" ry="10"/>
    <mask label="car" rle="0, 12" left="1" top="2" width="3" height="4"/>
    <polyline label="car" points="0,0;9,9"/><tag label="bus"/></image>"""
    dataset = open_dataset(
        write_files(tmp_path, {"annotations.xml": cvat_xml(shapes), "images/frame_000000.PNG": SIZE})
    )
    expected = [("car", 20, 30, 40, 70), ("bus", 5, 1, 20, 30), ("car", 30, 40, 70, 60), ("car", 1, 2, 4, 6)]
    assert (dataset.classes, named_boxes(dataset)) == (("car", "bus"), expected)
    assert [problem[:2] for problem in dataset.problems] == [("shape that is no box", "annotations.xml:8")]


def test_a_cvat_projects_subsets_are_its_splits(tmp_path):
    expected = {"images/Train/a.jpg": "train", "images/Validation/a.jpg": "val"}
    xml = cvat_xml('<image name="a.jpg" subset="Train"/><image name="a.jpg" subset="Validation"/>')
    assert splits(open_dataset(write_files(tmp_path, {"a.xml": xml, **dict.fromkeys(expected, SIZE)}))) == expected


def test_cvat_tracks_are_interpolated_until_they_are_outside(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="{}" ytl="0" xbr="50" ybr="10"/>'
    marks = "".join(box.format(*mark) for mark in [(1, 0, 0), (3, 0, 20), (4, 1, 20), (6, 0, 7)])
    files = {f"images/frame_{number:06}.jpg": SIZE for number in range(9)}
    write_files(tmp_path, files | {"annotations.xml": cvat_xml(f'<track id="0" label="bus">{marks}</track>')})
    lefts = [[box[1] for box in found] for found in each_image(open_dataset(tmp_path))]
    assert lefts == [[], [0], [10], [20], [], [], [7], [7], [7]]
    with pytest.raises(DataError, match="several videos"):
        open_dataset(write_files(tmp_path, {"other/frame_000000.jpg": SIZE}))


def video(root, format, names, frames, meta=""):
    """Each labelled frame has one box, whose left side is the frame's number."""
    shapes = "".join(f'<box frame="{frame}" xtl="{frame}" ytl="0" xbr="99" ybr="9"/>' for frame in frames)
    rows = "".join(f"{frame},1,{frame},0,9,9,1,4,0,0\n" for frame in frames)
    cvat = cvat_xml(f'<track label="car">{shapes}</track>').replace("<task>", f"<task>{meta}")
    folder, labels = {
        "cvat": ("images", {"annotations.xml": cvat}),
        "mot": ("img1", {"gt/gt.txt": rows, "seqinfo.ini": meta}),
        "visdrone": ("sequences/s", {"annotations/s.txt": rows}),
        "ua-detrac": ("s", {"s.xml": detrac_xml("s", {frame: [("car", frame, 0, 9, 9)] for frame in frames})}),
    }[format]
    return write_files(root, labels | {f"{folder}/frame_{name:06}.jpg": SIZE for name in names})


@pytest.mark.parametrize(
    ("format", "names", "frames", "meta", "expected"),
    [
        ("cvat", (1, 2, 3), range(3), "<size>3</size>", [0, 1, 2]),
        ("cvat", (0, 5, 10), range(3), "<size>3</size>", [0, 1, 2]),
        ("cvat", (0, 5, 10), range(12), "<size>12</size>", [0, 5, 10]),
        (
            "cvat",
            (1, 2),
            (4, 9),
            "<size>2</size><start_frame>4</start_frame><frame_filter>step=5</frame_filter>",
            [4, 9],
        ),
        ("cvat", range(6), (2, 3), "<size>2</size><start_frame>2</start_frame>", [2, 3]),
        ("mot", (0, 5, 10), (1, 2, 3), "[Sequence]\nseqLength=3", [1, 2, 3]),
        *((format, (0, 5, 10), range(1, 13), "", [1, 6, 11]) for format in ("mot", "visdrone", "ua-detrac")),
        *((format, (1, 2, 3), (1, 2, 3), "", [1, 2, 3]) for format in ("mot", "visdrone", "ua-detrac")),
    ],
)
def test_boxes_land_on_their_frames(tmp_path, format, names, frames, meta, expected):
    dataset = open_dataset(video(tmp_path, format, names, frames, meta))
    assert [box[1] for (box,) in each_image(dataset)] == expected


@pytest.mark.parametrize(
    ("format", "names", "frames", "meta", "cause"),
    [
        ("cvat", (1, 2, 3), range(3), "", "may count from 0 or from 1"),
        ("cvat", (1, 2, 3), range(4), "<size>4</size>", "may count from 0 or from 1"),
        ("cvat", (0, 5, 10), range(4), "<size>4</size>", "it has 4 frames, which are not the 3 images"),
        ("cvat", (0, 5, 10), range(3), "", "or their order"),
        ("mot", (5, 10), range(1, 13), "", "may count from 0 or from 1"),
        *((format, (0, 5, 10), (1, 2, 3), "", "or their order") for format in ("mot", "visdrone", "ua-detrac")),
        *(
            (format, (1, 2), range(1, 9), "", "6 of 8 images .* not here")
            for format in ("mot", "visdrone", "ua-detrac")
        ),
    ],
)
def test_frames_that_are_in_doubt_or_mostly_lost_are_refused(tmp_path, format, names, frames, meta, cause):
    with pytest.raises(DataError, match=cause):
        open_dataset(video(tmp_path, format, names, frames, meta))


def test_visdrone_videos_that_are_absent_count_as_missing(tmp_path):
    video(tmp_path / "lost", "visdrone", (), (1, 2, 3))
    with pytest.raises(DataError, match=r"3 of 4 images .* such as frame 1 of lost/annotations/s\.txt"):
        open_dataset(video(tmp_path, "visdrone", (1,), (1,)))
