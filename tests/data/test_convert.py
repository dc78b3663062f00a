import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_connectors.errors import DataError
from data_connectors.reader import open_dataset, read_labels
from data_connectors.storage import LocalStore, open_store
from data_connectors.writers import WRITERS, write_dataset
from tests.data.samples import ONE_CAR, SIZE, coco_json, named_boxes, splits
from tests.support import voc_xml, write_files

CLASS_NAMES = st.sampled_from(["car", "no", "007", "traffic light", "卡车", "a: b", "'", "#1", "DontCare"])
SIDE = st.integers(0, 6400).map(lambda hundredths: hundredths / 100)
OBJECTS = st.tuples(CLASS_NAMES, SIDE, SIDE, SIDE, SIDE, st.booleans()).map(
    lambda row: (row[0], row[1], row[2], row[1] + row[3], row[2] + row[4], *["difficult"] * row[5])
)
IMAGES = st.dictionaries(
    st.tuples(
        st.sampled_from(["", "train/", "val/", "test/", "train/images/", "v1/", "val/路 2/"]),
        st.sampled_from(["a", "a, 'b'", "b.1", "frame_1", "frame_2", "train"]),
    ).map("".join),
    st.tuples(st.tuples(st.integers(9, 99), st.integers(9, 99)), st.lists(OBJECTS, max_size=4)),
    max_size=6,
)


def contents(dataset):
    """Each image's file, split, group and boxes. Their order and the images' names may change."""

    def rounded(place):
        return sorted((name, *(round(side, 4) for side in box)) for name, *box in named_boxes(dataset, place))

    return sorted(
        (dataset.store.read(record.key), record.split, record.group, record.width, record.height, rounded(place))
        for place, record in enumerate(dataset.records)
    )


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=40)
@given(images=IMAGES)
def test_what_is_written_reads_back_the_same(tmp_path_factory, format, images):
    root = tmp_path_factory.mktemp("convert")
    for name, (size, objects) in {"first": ((30, 20), [("bus", 1, 2, 3, 4)]), **images}.items():
        write_files(root / "source", {f"{name}.png": size, f"{name}.xml": voc_xml(*objects)})
    source = read_labels(root / "source")  # which may have more boxes outside its images than training takes
    write_dataset(source, format, open_store(root / "copy"))
    copy = open_dataset(root / "copy")
    assert (copy.format, copy.classes, list(copy.problems)) == (format, source.classes, [])
    assert contents(copy) == contents(source)


@pytest.mark.parametrize("format", WRITERS)
@pytest.mark.parametrize("folder", ["kitti", "formats/visdrone"])
def test_real_data_reads_back_the_same(shared_data, tmp_path, cli, format, folder):
    remarks = cli("data", "convert", shared_data / folder, "--to", format, "--out", tmp_path)
    assert contents(open_dataset(tmp_path)) == contents(open_dataset(shared_data / folder))
    assert "ignored" in remarks
    assert "truncation and occlusion" in remarks


def test_coco_ids_return_unchanged_and_pycocotools_reads_them(tmp_path, cli):
    from pycocotools.coco import COCO

    annotations = [("b-7", 7, [1, 2, 3.3, 4]), (0, 3, [5, 6, 7, 8], {"id": 90, "iscrowd": 1})]
    content = coco_json([(0, "a.jpg"), ("b-7", "b.jpg")], annotations, [(1, "car"), (3, "bus"), (7, "van")])
    source = write_files(tmp_path / "source", {"val.json": content, "a.jpg": SIZE, "b.jpg": SIZE})
    cli("data", "convert", source, "--to", "coco", "--out", tmp_path / "copy")
    copy, original = COCO(tmp_path / "copy/annotations/instances_val.json"), json.loads(content)
    assert (copy.dataset["images"], copy.dataset["categories"]) == (original["images"], original["categories"])
    assert len(copy.anns) == 2
    assert all(copy.anns[item["id"]].items() >= item.items() for item in original["annotations"])


def test_coco_ids_that_clash_are_replaced_and_counted(tmp_path, cli):
    for name in "ab":
        labels = coco_json([(1, "a.jpg")], [(1, 1, [1, 1, 5, 5])], [(1, name)])
        write_files(tmp_path / "source", {f"{name}/val.json": labels, f"{name}/a.jpg": SIZE})
    assert "3 ids were used twice" in cli(
        "data", "convert", tmp_path / "source", "--to", "coco", "--out", tmp_path / "c"
    )
    assert contents(open_dataset(tmp_path / "c")) == contents(open_dataset(tmp_path / "source"))


def test_labels_without_images_convert(shared_data, tmp_path, cli):
    cli("data", "convert", shared_data / "formats/coco", "--to", "coco", "--out", tmp_path)
    copy, source = read_labels(tmp_path), read_labels(shared_data / "formats/coco")
    assert (copy.class_ids, copy.box_counts()) == (source.class_ids, source.box_counts())
    assert copy.columns.box_ids.tolist() == source.columns.box_ids.tolist()


def test_options_change_classes_and_splits_on_the_way_to_s3(tmp_path, cli, s3_prefix):
    objects = [("car", 0, 0, 20, 20), ("van", 1, 1, 4, 4), ("dog", 0, 0, 9, 9), ("tram", 5, 5, 30, 30)]
    for number in range(10):
        write_files(tmp_path, {f"val/{number}.jpg": SIZE, f"val/{number}.xml": voc_xml(*objects)})
    options = ["--merge", "van=car", "--drop", "dog", "--ignore", "tram", "--min-box", 5, "--split", "6,2,2"]
    result = json.loads(cli("data", "convert", tmp_path, "--to", "yolo", "--out", s3_prefix, *options, "--json"))
    copy = open_dataset(s3_prefix)
    assert (result["images"], result["boxes"], copy.classes) == (10, 20, ("car",))
    assert [box[0] for box in named_boxes(copy)] == ["car", "(car)", "(*)"]
    assert Counter(splits(copy).values()) == {"train": 6, "val": 2, "test": 2}


@pytest.mark.parametrize(
    ("out", "options", "cause"),
    [
        ("mine", [], "already holds files"),
        ("source", [], "already holds files"),
        ("source/copy", [], "inside the dataset"),
        ("new", ["--to", "voc"], "choose coco or yolo"),
        ("new", ["--drop", "cat"], "has no class 'cat'; it has car"),
        ("new", ["--merge", "car"], "takes OLD=NEW"),
        ("new", ["--split", "most"], "split"),
    ],
)
def test_a_refusal_changes_no_file(tmp_path, failure, out, options, cause):
    source = write_files(tmp_path / "source", ONE_CAR["voc"])
    before = open_store(write_files(tmp_path, {"mine/data.yaml": "mine"})).versions()
    message, _ = failure("data", "convert", source, "--to", "yolo", "--out", tmp_path / out, *options)
    assert cause in message
    assert open_store(tmp_path).versions() == before


@pytest.mark.parametrize("format", WRITERS)
def test_a_stopped_copy_never_passes_for_a_dataset_and_the_same_command_finishes_it(tmp_path, monkeypatch, format):
    for name in ("train/a", "train/b", "val/c"):
        write_files(tmp_path / "source", {f"{name}.jpg": SIZE, f"{name}.xml": voc_xml(("car", 1, 1, 9, 9))})
    source, write = open_dataset(tmp_path / "source"), LocalStore.write
    for allowed in range(1, 7):
        out, writes = open_store(tmp_path / str(allowed)), iter([write] * allowed)
        with monkeypatch.context() as patch:
            patch.setattr(LocalStore, "write", lambda *arguments, writes=writes: next(writes)(*arguments))
            with pytest.raises(StopIteration):
                write_dataset(source, format, out)
        with pytest.raises(DataError, match="only part of a dataset"):
            read_labels(out.address)
        with pytest.raises(DataError, match="part of another dataset"):
            write_dataset(source.with_classes(["bus"]), format, out)
        write_files(out.root, {"images/train/.killed.draft.jpg": "half"})
        write_dataset(source, format, out)
        assert contents(open_dataset(out.address)) == contents(source)
        assert not list(out.root.rglob(".*"))


@pytest.mark.parametrize("format", WRITERS)
def test_a_copy_of_synthetic_scenes_is_marked_so(scenes, tmp_path, format):
    write_dataset(open_dataset(scenes), format, open_store(tmp_path))
    assert open_dataset(tmp_path).synthetic
