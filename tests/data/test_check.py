import io
import json
import re
import shutil

import numpy as np
import pytest
from PIL import Image

from data_connectors.check import check
from data_connectors.likeness import HASH_BYTES, nearest
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.errors import RoadsightError
from tests.data.samples import ONE_CAR, SIZE, yolo
from tests.support import write_files


@pytest.fixture
def flawed(scenes, tmp_path):
    """A truncated image in train, and in val a smaller, darker copy of a training image."""
    root = shutil.copytree(scenes, tmp_path / "flawed")
    copy = io.BytesIO()
    Image.open(root / "images/train/scene_00001.jpg").resize((120, 120)).point(lambda v: v * 0.8).save(copy, "JPEG")
    cut = (root / "images/train/scene_00002.jpg").read_bytes()[:3000]
    return write_files(root, {"images/val/scene_00004.jpg": copy.getvalue(), "images/train/scene_00002.jpg": cut})


def test_truncated_and_near_identical_images_are_named(flawed, cli):
    damaged, leak = json.loads(cli("data", "check", flawed, "--json"))["problems"]
    assert (damaged["where"], leak["where"]) == ("images/train/scene_00002.jpg", "images/val/scene_00004.jpg")
    assert "truncated" in damaged["detail"]
    assert "like images/train/scene_00001.jpg in train" in leak["detail"]


def test_figures(tmp_path, cli):
    rows = "0 .5 .5 .05 .1\n0 .5 .5 .2 .4\n1 .5 .5 1 1"
    yolo(tmp_path, rows, **{"images/b.jpg": SIZE, "labels/b.txt": "", "ignored-regions/a.txt": "-1 .5 .5 .1 .1"})
    figures = json.loads(cli("data", "check", tmp_path, "--json"))
    counts = {"format": "yolo", "images": 2, "boxes": 3, "classes": {"car": 2, "bus": 1}, "problems": []}
    assert figures.items() >= (counts | {"background_images": 1, "ignored_regions": 1}).items()
    assert [figures["box_sizes"][band] for band in ("small", "medium", "large")] == [1, 1, 1]
    assert figures["box_sizes"]["width"].items() >= {"min": 10, "median": 40, "max": 200}.items()


def test_refused_labels_are_all_listed_and_the_command_fails(tmp_path, failure):
    message, output = failure(
        "data", "check", yolo(tmp_path, "0 9 9 9 9\n7 .5 .5 .1 .1"), "--json", "--html", tmp_path / "p"
    )
    assert [problem["where"] for problem in json.loads(output)["problems"]] == ["labels/a.txt:1", "labels/a.txt:2"]
    assert "labels/a.txt:1: 9 looks like pixels" in message
    assert "labels/a.txt:2" in (tmp_path / "p").read_text()


def test_real_splits(shared_data, tmp_path):
    assert not check(open_dataset(shared_data / "hit-uav")).problems
    leaky = check(open_dataset(shared_data / "formats/yolo-roboflow")).problems
    assert [problem[:2] for problem in leaky] == [("group in two splits", f"{video}_mp4-#_jpg") for video in (10, 3)]

    frames = shutil.copytree(shared_data / "kit-aerial", tmp_path / "frames")
    assert not check(open_dataset(frames)).twins
    names = sorted(path.name for path in frames.glob("*.jpg"))
    write_files(frames, {"train.txt": "\n".join(names[::2]), "val.txt": "\n".join(names[1::2])})
    assert len(check(open_dataset(frames)).twins) == len(names[1::2])


def test_the_search_finds_close_signatures_even_among_many_equal_ones():
    rng = np.random.default_rng(0)
    among = rng.integers(256, size=(40_000, HASH_BYTES), dtype=np.uint8)
    among[1000:20_000] = among[0]
    flips = np.packbits(rng.random((2000, 256)).argsort(axis=1) < 16, axis=1)
    found, bits = nearest(among[:2000] ^ flips, among)
    assert (bits == 16).all()
    np.testing.assert_array_equal(among[found], among[:2000])


def test_the_page_stands_alone_and_keeps_names_as_text(flawed, cli, failure, tmp_path):
    write_files(flawed, {"data.yaml": "names: ['<script>a', b]", "labels/val/<img src=x>.txt": ""})
    for _ in range(2):  # a page may replace its like
        cli("data", "check", flawed, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "&lt;script&gt;a" in page
    assert "&lt;img src=x&gt;.txt" in page
    assert not re.search("<script|<link|<img src=x", page)
    assert [source[:15] for source in re.findall('(?:src|href)="(.*?)"', page)] == ["data:image/jpeg"] * 2
    assert "not a page that `data check` wrote" in failure("data", "check", flawed, "--html", flawed / "data.yaml")[0]


def test_a_dataset_without_boxes_has_a_page(tmp_path, cli):
    write_files(tmp_path, ONE_CAR["voc"] | {"a.xml": ""})
    assert "1 images, 0 boxes" in cli("data", "check", tmp_path, "--html", tmp_path / "page.html")
    assert "None found" in (tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_a_large_set_is_checked_on_ray_with_the_same_result(flawed, cli, monkeypatch, tmp_path):
    from roadsight.cluster.checking import inspect_on_ray
    from roadsight.cluster.session import session

    here = cli("data", "check", flawed, "--json")
    monkeypatch.setattr("roadsight.cli.data.MIN_IMAGES_FOR_RAY", 50)
    monkeypatch.setattr("data_connectors.check.ThreadPoolExecutor", None)  # so that only Ray can do it
    with session("local"):
        assert cli("data", "check", flawed, "--json") == here
        with pytest.raises(RoadsightError, match=r"a worker cannot see .*gone\.jpg does not exist"):
            inspect_on_ray(open_store(tmp_path), ["gone.jpg"])
