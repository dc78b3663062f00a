import shutil

import pytest

from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from model_defs.user_blocks import NO_BLOCKS
from roadsight.api.promotion import promote_winner
from roadsight.inference.card import read_model
from roadsight.registry.catalog import Registry
from tests.inference.support import untrained

pytestmark = pytest.mark.slow


@pytest.fixture
def variant(trained, tmp_path):
    """The trained model with other names for its classes, or another AP on its card."""

    def make(classes=("car", "truck"), AP=0.5):
        stored, folder = read_model(open_store(trained.model)), open_store(tmp_path / f"{classes}{AP}")
        changes = {
            "detector": stored.card.detector.model_copy(update={"classes": classes}),
            "validation": stored.card.validation.model_copy(update={"AP": AP}),
        }
        stored._replace(card=stored.card.model_copy(update=changes)).save(folder)
        return folder.address

    return make


@pytest.fixture
def promote(scenes, tmp_path):
    """Returns the reason, and the aliases afterwards."""

    def run(winner, live=None, data=scenes):
        registry = Registry(tmp_path / "registry")
        if live:
            registry.promote(open_store(live), "cars")
        promotion = promote_winner(winner, "cars", registry, open_dataset(data), NO_BLOCKS)
        aliases = registry.model("cars").aliases
        assert promotion.is_live == (aliases.get("live") == promotion.version)
        return promotion.reason, aliases

    return run


def test_a_first_winner_goes_live_unless_it_finds_nothing(promote, variant):
    assert promote(variant(AP=0.0002)) == ("its val AP is 0.000", {"candidate": 1})
    assert promote(variant())[1] == {"candidate": 1, "live": 2}
    assert promote(variant()) == ("it was live already", {"candidate": 1, "live": 2})


def test_a_worse_winner_does_not_go_live_whatever_the_cards_say(promote, variant, trained):
    reason, aliases = promote(variant(("truck", "car"), AP=0.9), live=variant(AP=0.01))
    assert f"the live model {trained.scores.AP:.3f}" in reason
    assert aliases == {"live": 1, "candidate": 2}


def test_a_winner_that_is_no_worse_goes_live(promote, variant, tmp_path):
    imported = untrained("yolov5n", tmp_path / "imported", classes=("bus", "Car", "truck"))
    assert promote(variant(), live=imported)[1] == {"live": 2}
    assert promote(variant(AP=0.4))[1] == {"live": 3}


@pytest.mark.parametrize("classes", [("auto", "lorry"), ("auto", "truck")])
def test_a_live_model_with_other_names_for_the_classes_stays(promote, variant, classes):
    reason, aliases = promote(variant(), live=variant(classes))
    assert "cannot be compared with the live version 1: that finds auto" in reason
    assert aliases == {"live": 1, "candidate": 2}


def test_a_live_model_that_was_trained_on_the_val_images_stays(promote, variant, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "data.yaml").write_text("{names: [car, truck], train: images/val, val: images/train}")
    stored, winner = read_model(open_store(variant())), open_store(tmp_path / "winner")
    stored._replace(card=stored.card.model_copy(update={"lineage": None})).save(winner)
    reason, aliases = promote(winner.address, live=variant(), data=data)
    assert reason.endswith("trained on every val image")
    assert aliases == {"live": 1, "candidate": 2}
