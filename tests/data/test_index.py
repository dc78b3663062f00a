import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from data_connectors import index_cache
from data_connectors.reader import open_dataset
from data_connectors.records import Columns
from data_connectors.storage import LocalStore
from tests.data.samples import ONE_CAR, SIZE, boxes, named_boxes, yolo
from tests.support import write_files

CAR = "0 .5 .5 .2 .4"


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ROADSIGHT_CACHE", str(folder))
    return folder


@pytest.fixture
def reads(monkeypatch):
    keys, read = [], LocalStore.read
    monkeypatch.setattr(LocalStore, "read", lambda store, key, *more: keys.append(key) or read(store, key, *more))
    return keys


def whole(dataset):
    columns = {name: column.tolist() for name, column in vars(dataset.columns).items()}
    return vars(dataset) | {"store": dataset.store.address, "columns": columns, "problems": list(dataset.problems)}


@pytest.mark.parametrize("format", ONE_CAR)
def test_reopening_reads_no_file_and_gives_the_same(tmp_path, cache, reads, format):
    first = open_dataset(write_files(tmp_path, ONE_CAR[format] | {"other/stray.jpg": SIZE}))
    assert reads
    reads.clear()
    assert whole(open_dataset(write_files(tmp_path, {"check.html": ""}))) == whole(first)
    assert not reads


def test_an_edit_is_noticed_even_if_it_keeps_the_size_and_the_date(tmp_path, cache):
    open_dataset(yolo(tmp_path, CAR))
    before = (tmp_path / "labels/a.txt").stat()
    while (tmp_path / "labels/a.txt").stat().st_ctime_ns == before.st_ctime_ns:  # the clock of files is coarse
        write_files(tmp_path, {"labels/a.txt": CAR.replace("0", "1")})
    os.utime(tmp_path / "labels/a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert named_boxes(open_dataset(tmp_path))[0][0] == "bus"


def test_edited_classes_and_added_and_removed_images_are_noticed(tmp_path, cache):
    open_dataset(yolo(tmp_path, CAR))
    assert open_dataset(write_files(tmp_path, {"data.yaml": "names: [van]"})).classes == ("van",)
    assert len(open_dataset(write_files(tmp_path, {"images/b.jpg": SIZE})).records) == 2
    (tmp_path / "images/b.jpg").unlink()
    assert len(open_dataset(tmp_path).records) == 1


def test_an_index_from_other_code_is_not_used(tmp_path, cache, reads, monkeypatch):
    open_dataset(yolo(tmp_path, CAR))
    reads.clear()
    monkeypatch.setattr(index_cache, "_code_version", lambda: "another")
    open_dataset(tmp_path)
    assert "labels/a.txt" in reads


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[:999],
        lambda content: content.replace(np.float64(80).tobytes(), np.float64(81).tobytes()),
        lambda content: pickle.dumps("never loaded"),
    ],
)
def test_a_damaged_index_is_made_again(tmp_path, cache, damage):
    open_dataset(yolo(tmp_path, CAR))
    (index,) = cache.rglob("*.npz")
    assert damage(index.read_bytes()) != index.read_bytes()
    index.write_bytes(damage(index.read_bytes()))
    assert boxes(open_dataset(tmp_path)) == [(0, [80, 30, 120, 70])]


def test_a_cache_that_cannot_be_written_only_costs_time(tmp_path, monkeypatch):
    monkeypatch.setenv("ROADSIGHT_CACHE", str(yolo(tmp_path, CAR) / "data.yaml"))
    assert boxes(open_dataset(tmp_path)) == [(0, [80, 30, 120, 70])]


def test_old_indexes_make_room(tmp_path, cache, monkeypatch):
    open_dataset(yolo(tmp_path / "0", CAR))
    (oldest,) = cache.rglob("*.npz")
    monkeypatch.setattr(index_cache, "MAX_BYTES", 2.5 * oldest.stat().st_size)
    for name in "12":
        open_dataset(yolo(tmp_path / name, CAR))
    assert (len(list(cache.rglob("*.npz"))), oldest.exists()) == (2, False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_several_processes_read_the_same_as_one(tmp_path, cache, reads, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    for number in range(20):
        yolo(tmp_path, CAR, **{f"images/{number}.jpg": SIZE, f"labels/{number}.txt": f"1 {number / 20} .5 .2 .2"})
    alone = open_dataset(tmp_path)
    reads.clear()
    monkeypatch.setattr("data_connectors.forking.MIN_ITEMS_PER_PROCESS", 10)
    assert whole(open_dataset(tmp_path, "yolo")) == whole(alone)
    assert reads == ["data.yaml"]  # the children read the rest


def test_a_pickle_holds_nothing_for_each_image_and_shares_the_columns(scenes):
    dataset, buffers = open_dataset(scenes), []
    content = pickle.dumps(dataset, 5, buffer_callback=buffers.append)
    copy = pickle.loads(content, buffers=buffers)
    assert len(content) < 2000
    assert all(np.shares_memory(column, vars(dataset.columns)[name]) for name, column in vars(copy.columns).items())


def test_records_are_a_sequence_of_read_only_views(scenes):
    dataset = open_dataset(scenes)
    records = dataset.split("val")
    assert [record.key for record in records[-3:]] == [records[place].key for place in (7, np.int64(8), -1)]
    assert np.shares_memory(records[0].boxes, dataset.columns.boxes)
    assert not records[0].boxes.flags.writeable
    with pytest.raises(IndexError):
        records[10]
    gathered, rebuilt = Columns.of(records[::-2]), Columns.of(list(records[::-2]))
    for name in ("keys", "groups", "sizes", "starts", "boxes", "labels"):
        np.testing.assert_array_equal(getattr(gathered, name), getattr(rebuilt, name))


def test_reading_voc_needs_no_heavy_library(tmp_path):
    absent = ["ray", "torch", "boto3", "msgspec", "pyarrow", "jinja2"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "from data_connectors.reader import open_dataset; print(open_dataset(sys.argv[1]).box_counts())"
    )
    command = [sys.executable, "-c", script, write_files(tmp_path, ONE_CAR["voc"])]
    assert subprocess.check_output(command, text=True) == "{'car': 1}\n"
