"""Which images and classes `evaluate` scores."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image, ImageOps

import roadsight
from data_connectors.images import encode_jpeg
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.evaluation.selection import select
from roadsight.inference.card import read_model
from tests.inference.support import untrained
from tests.support import TINY, voc_xml, write_files


def frames(folder, numbers, seed=0):
    """Each seed and number has its own picture and its own box."""
    for number in numbers:
        rng = np.random.default_rng([seed, number])
        box = (*rng.integers(0, 20, 2), *rng.integers(30, 64, 2))
        picture = encode_jpeg(rng.integers(256, size=(16, 16, 3), dtype=np.uint8).repeat(4, 0).repeat(4, 1))
        write_files(folder, {f"img{number}.jpg": picture, f"img{number}.xml": voc_xml(("car", *box))})
    return folder


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    return frames(tmp_path_factory.mktemp("own"), range(20))


@pytest.fixture(scope="module")
def run(own, tmp_path_factory):
    labels = {"resplit": True, "split": [7, 2, 1]}
    return roadsight.train(own, tmp_path_factory.mktemp("run"), **TINY, labels=labels)


@pytest.fixture
def card(run):
    return read_model(open_store(run.model)).card


def scored(card, folder, split="val"):
    return {record.key for record in select(card, open_dataset(folder), split).scored.records}


def test_a_copy_of_the_training_data_is_scored_on_the_held_out_images(run, card, own, tmp_path):
    copy = shutil.copytree(own, tmp_path / "copy", copy_function=shutil.copy)
    scores = roadsight.evaluate(run.model, copy, backend="torch")
    assert (scores.images, scores.left_out, scores.trained_on, scores.AP) == (4, 14, 0, run.scores.AP)
    assert len(scored(card, copy, "test") - scored(card, copy)) == 2


def test_other_data_with_the_same_names_is_scored_whole(card, tmp_path):
    assert len(scored(card, frames(tmp_path, range(80), seed=1))) == 80


def test_other_data_keeps_its_own_split(card, tmp_path):
    frames(tmp_path / "train", range(20), seed=1)
    frames(tmp_path / "val", range(7), seed=2)
    assert scored(card, tmp_path) == {f"val/img{number}.jpg" for number in range(7)}


def test_images_added_to_the_training_data_are_scored_too(card, own, tmp_path):
    grown = frames(shutil.copytree(own, tmp_path / "grown"), range(20, 80))
    added = {f"img{number}.jpg" for number in range(20, 80)} - scored(card, grown, "test")
    assert scored(card, grown) >= {*card.lineage.held_out, *added}
    assert select(card, open_dataset(grown)).trained_on == 0


def test_trained_on_images_are_left_out_under_any_name(run, own, tmp_path, cli):
    frames(tmp_path / "val", range(5), seed=1)
    for path in own.iterdir():
        shutil.copy(path, tmp_path / "val" / f"old-{path.name}")
    text = cli("evaluate", run.model, "--data", tmp_path, "--backend", "torch")
    assert text.startswith("11 images")
    assert "Left out as training data: 14 images" in text


def test_a_resized_and_mirrored_copy_is_left_out_and_another_frame_of_its_camera_is_not(card, own, tmp_path):
    for record in open_dataset(own).records:
        ((x1, y1, x2, y2),) = 2 * record.boxes
        for name, box in (("copy", (128 - x2, y1, 128 - x1, y2)), ("later", (1, 1, 20, 20))):
            stem = f"val/{name}-{record.key.removesuffix('.jpg')}"
            write_files(tmp_path, {f"{stem}.xml": voc_xml(("car", *box))})
            with Image.open(own / record.key) as picture:
                ImageOps.mirror(picture.resize((128, 128))).save(tmp_path / f"{stem}.jpg", quality=70)
    keys = scored(card, tmp_path)
    assert [sum(name in key for key in keys) for name in ("copy", "later")] == [20 - 14, 20]


def test_trained_on_images_are_counted_where_they_are_asked_for(run, own, cli):
    scores = json.loads(cli("evaluate", run.model, "--data", own, "--split", "all", "--backend", "torch", "--json"))
    assert (scores["images"], scores["trained_on"]) == (20, 14)


def test_data_that_was_all_trained_on_is_refused(card, own, tmp_path):
    for key in scored(card, own, "train"):
        for name in (key, key.replace(".jpg", ".xml")):
            shutil.copy(own / name, tmp_path)
    with pytest.raises(roadsight.RoadsightError, match="trained on all 14 images"):
        scored(card, tmp_path)


def test_a_model_remembers_the_images_of_the_one_it_started_from(run, own, tmp_path):
    later = roadsight.train(frames(tmp_path / "new", range(10), seed=1), tmp_path / "out", weights=run.model, **TINY)
    assert len(scored(read_model(open_store(later.model)).card, own)) == 6


def test_a_card_without_digests_knows_its_data_by_its_boxes(tmp_path):
    data = frames(tmp_path / "data", range(20))
    card = read_model(open_store(roadsight.train(data, tmp_path / "out", **TINY).model)).card
    card = card.model_copy(update={"lineage": card.lineage.model_copy(update={"images": None})})
    assert json.loads(card.encode())["format_version"] == 1
    assert scored(card, shutil.move(data, tmp_path / "moved")) == set(card.lineage.held_out)
    assert len(scored(card, frames(tmp_path / "other", range(80), seed=1))) == 80


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    return untrained("yolov5n", tmp_path_factory.mktemp("imported"), classes=("Car", "Person"))


def labelled(folder, **counts):
    names = [name for name, count in counts.items() for _ in range(count)]
    objects = [(name, 2 * place, 0, 2 * place + 9, 9) for place, name in enumerate(names)]
    return write_files(folder, {"val/a.png": (64, 64), "val/a.xml": voc_xml(*objects)})


def test_most_boxes_are_not_left_unscored_unless_that_is_asked_for(imported, tmp_path, cli):
    data = labelled(tmp_path, Vehicle=20, Person=2)
    with pytest.raises(roadsight.RoadsightError, match=r"20 of 22 boxes .* it has Vehicle \(20 boxes\)"):
        roadsight.evaluate(imported, data)

    def evaluate(*options):
        scores = json.loads(cli("evaluate", imported, "--data", data, "--backend", "torch", "--json", *options))
        return [item["boxes"] for item in scores["classes"].values()], scores["unscored"]

    assert evaluate("--merge", "Vehicle=Car") == ([20, 2], {})
    assert evaluate("--classes", "Person") == ([0, 2], {"Vehicle": 20})


def test_classes_that_are_left_out_are_named(imported, tmp_path, cli):
    text = cli("evaluate", imported, "--data", labelled(tmp_path, car=5, Tram=1), "--backend", "torch")
    assert "Classes left out: Tram (1 box)" in text


def test_a_run_that_chose_its_classes_is_scored_on_them(card, tmp_path):
    lineage = card.lineage.model_copy(update={"config": card.lineage.config | {"classes": ["car"]}})
    chosen = card.model_copy(update={"lineage": lineage})
    assert select(chosen, open_dataset(labelled(tmp_path, car=1, Person=9))).unscored == {"Person": 9}
