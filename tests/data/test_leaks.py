import hashlib
import io
import logging
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image

from data_connectors.check import check
from data_connectors.reader import open_dataset
from data_connectors.relabel import LabelConfig, relabel
from data_connectors.storage import open_store
from data_connectors.storage.node_cache import read_cached
from roadsight.errors import RoadsightError
from roadsight.training.config import TrainConfig
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig
from tests.data.samples import SIZE, splits
from tests.flaky_proxy import flaky_proxy
from tests.support import write_files


def shot(name, scene, moment=None, turn=None):
    """The files of one picture. The scene sets its background, and the moment where its car is."""
    ground = np.random.default_rng(scene).integers(60, 200, (16, 16), dtype=np.uint8)
    pixels, car = np.array(Image.fromarray(ground).resize((160, 160), Image.BICUBIC)), Image.new("1", (160, 160))
    x, y = np.random.default_rng([scene, moment or 0]).integers(150, size=2).tolist()
    pixels[y : y + 4, x : x + 6] = 255
    car.paste(1, (x, y, x + 6, y + 4))
    image, car = (each if turn is None else each.transpose(turn) for each in (Image.fromarray(pixels), car))
    image.save(file := io.BytesIO(), "JPEG", quality=90 if turn is None else 70)
    x1, y1, x2, y2 = np.array(car.getbbox()) / 160
    return {f"{name}.jpg": file.getvalue(), f"{name}.txt": f"0 {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}"}


def assert_kept_together(root, families):
    """`families` has the family of each image's name. Any seed must hold out about a fifth, and part none."""
    dataset = open_dataset(root)
    for seed in range(3):
        found, sides = splits(relabel(dataset, LabelConfig(split_seed=seed))), defaultdict(set)
        for name, family in families.items():
            sides[family].add(found[f"{name}.jpg"])
        assert {len(each) for each in sides.values()} == {1}
        assert 0.1 <= list(found.values()).count("val") / len(found) <= 0.3


@pytest.mark.parametrize(
    "patterns",
    [
        ["img{}", "img{}_flip"],
        ["img{}_aug0", "img{}_aug1", "img{}_aug_2"],
        ["img{}", "img{} (1)", "img{} - Copy", "flipped_img{}", "img{}_cutout", "augmented/img{}"],
        ["img{}_sheared", "img{}_zoom"],
        ["img{}_jpg.rf.a1", "img{}_jpg.rf.b2"],
        *([f"{form}{frame}" for frame in range(8)] for form in ("clip{}_", "{}_", "c{}_frame", "{}/")),
    ],
)
def test_names_keep_copies_and_short_clips_on_one_side(tmp_path, patterns):
    families = {pattern.format(number): number for number in range(27) for pattern in patterns}
    for name in families:
        write_files(tmp_path, {f"{name}.jpg": SIZE, f"{name}.txt": ""})
    assert_kept_together(tmp_path, families)


@pytest.mark.parametrize("naming", [str, lambda number: hashlib.md5(b"%d" % number).hexdigest()])
@pytest.mark.parametrize("kind", ["turned copies", "clips", "copies from a still camera"])
def test_pixels_keep_them_on_one_side_whatever_their_names(tmp_path, naming, kind):
    families = {naming(number): number % 21 for number in range(63)}
    for number, (name, family) in enumerate(families.items()):
        turn = Image.Transpose(number % 7) if number >= 21 else None
        looks = {"turned copies": (family, 0, turn), "clips": (family, number)}.get(kind, (0, family))
        write_files(tmp_path, shot(name, *looks))
    assert_kept_together(tmp_path, families)


@pytest.fixture
def given(tmp_path):
    for number in range(8):
        write_files(tmp_path, shot(f"{'train' if number < 6 else 'val'}/img{number}", number))
    return tmp_path


def trained_on(dataset, **labels):
    run = plan_run(TrainConfig(labels=labels), dataset, open_store("unused"), DistributedConfig())
    assert labels.get("resplit") or len(run.dataset.split("val")) == len(dataset.split("val"))
    return {record.key for record in run.dataset.split("train")}


@pytest.fixture
def warnings(caplog):
    return lambda: [record.getMessage() for record in caplog.records if record.levelno == logging.WARNING]


@pytest.mark.parametrize(
    "leak",
    [
        shot("train/other", 7),
        shot("train/other", 7) | {"train/other.txt": ""},
        *(shot("train/other", 7, turn=turn) for turn in Image.Transpose),
        shot("train/img7_aug0", 99),
    ],
    ids=["copy", "other labels", *(turn.name for turn in Image.Transpose), "by name"],
)
def test_training_leaves_out_copies_of_held_out_images_and_says_so_once(given, leak, warnings):
    dataset, name = open_dataset(write_files(given, leak)), next(iter(leak))
    for _ in range(2):
        assert trained_on(dataset) == {f"train/img{number}.jpg" for number in range(6)}
    (warning,) = warnings()
    assert f"1 of 7 training images repeat held-out ones, such as {name} and val/img7.jpg" in warning
    assert ("held-out image in train", name) in [problem[:2] for problem in check(dataset).problems]
    assert name in trained_on(dataset, keep_leaks=True)


def test_repeats_inside_train_and_equal_names_of_other_pictures_are_no_leak(given, warnings):
    write_files(given, shot("train/img8", 0) | shot("train/img0_flip", 0) | shot("train/img7", 50))
    assert (len(trained_on(open_dataset(given))), warnings()) == (9, [])


def test_other_moments_of_a_still_camera_are_trained_on_and_pointed_out(tmp_path, warnings):
    for moment in range(8):
        write_files(tmp_path, shot(f"{'train' if moment < 6 else 'val'}/{moment}", 0, moment))
    run = plan_run(TrainConfig(), open_dataset(tmp_path), open_store("unused"), DistributedConfig())
    assert len(run.dataset.split("train")) == 6
    assert "2 held-out images are near-identical to training images" in warnings()[0]
    assert list(run.plan.data.leaks) == warnings()


def test_a_split_that_is_mostly_a_leak_is_refused_and_can_be_made_afresh(given):
    for number in range(4):
        write_files(given, shot(f"val/other{number}", number))
    with pytest.raises(RoadsightError, match=r"leaks: 4 of 6 training images .* `labels: \{resplit: true\}`"):
        trained_on(dataset := open_dataset(given))
    assert not check(relabel(dataset, LabelConfig(resplit=True))).twins


def test_a_test_folder_that_repeats_the_training_images_is_refused(tmp_path):
    for number in range(10):
        write_files(tmp_path, shot(f"train/img{number}", number) | shot(f"test/other{number}", number))
    with pytest.raises(RoadsightError, match="leaks: 8 of 8 training images"):
        trained_on(open_dataset(tmp_path))


def test_a_picture_that_fills_most_of_a_set_is_not_on_both_sides(tmp_path):
    for number in range(20):
        write_files(tmp_path, shot(number, number if number < 4 else 99))
    assert trained_on(open_dataset(tmp_path)) == {f"{number}.jpg" for number in range(4)}


def test_one_picture_many_times_over_still_trains(tmp_path, warnings):
    for number in range(10):
        write_files(tmp_path, shot(number, 0))
    assert len(trained_on(open_dataset(tmp_path))) == 8
    assert "Scores will be too high" in warnings()[0]


@pytest.fixture
def decoded(monkeypatch):
    """The images that the search reads."""
    keys = []

    def counted(store, key, version):
        keys.append(key)
        return read_cached(store, key, version)

    monkeypatch.setattr("data_connectors.signatures.read_cached", counted)
    return keys


def test_only_changed_images_are_decoded_again(given, decoded):
    trained_on(open_dataset(given))
    decoded.clear()
    write_files(given, {"train/img1.txt": ""} | shot("train/img0", 7))
    assert "train/img0.jpg" not in trained_on(open_dataset(given))
    assert decoded == ["train/img0.jpg"]


def test_a_large_set_decodes_only_images_with_like_boxes(given, decoded, monkeypatch):
    monkeypatch.setattr("data_connectors.signatures.MAX_IMAGES_SIGNED", 5)
    write_files(given, shot("train/other", 7, turn=Image.Transpose.ROTATE_90))
    assert "train/other.jpg" not in trained_on(open_dataset(given))
    assert sorted(decoded) == ["train/other.jpg", "val/img7.jpg"]


def test_what_is_fetched_from_s3_is_not_fetched_again(s3_scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("ROADSIGHT_CACHE", str(tmp_path))
    dataset = open_dataset(s3_scenes)
    with flaky_proxy() as proxy:
        trained_on(dataset)
        for record in dataset.records:
            read_cached(dataset.store, record.key, record.version)
    assert list(proxy.downloads.values()) == [1] * 50
