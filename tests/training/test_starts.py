"""Starts from other weights, and users' own blocks."""

import shutil
from pathlib import Path

import pytest
import safetensors.torch
import timm
import torch

import roadsight
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from roadsight.api.inputs import read_blocks
from roadsight.training import train_step
from roadsight.training.config import TrainConfig
from roadsight.training.planning import plan_run
from roadsight.training.run import DistributedConfig
from tests.support import EXAMPLE_BLOCKS, TINY, write_files

FROZEN = TINY | {"steps": 1, "optimizer": {"learning_rate": 1e-12}}


def tensors(model):
    return safetensors.torch.load_file(Path(model) / "weights.safetensors")


def test_what_fits_is_loaded_into_a_larger_model_with_other_classes(trained, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    write_files(data, {"data.yaml": "names: [van, Car, bus]"})
    result = roadsight.train(data, tmp_path, model="roadsight-n+p2+se-inside", weights=trained.model, **FROZEN)
    start, before, after = result.start, tensors(trained.model), tensors(result.model)

    assert (start.new_classes, start.unused_layers) == (("van", "bus"), ())
    assert {"head.outputs.4", "neck.narrow.8", "backbone.stages.4.1.blocks.0.inside.0.squeeze"} <= set(start.new_layers)
    assert 0.95 < start.loaded_share < 1
    for name in ("backbone.stem.conv.weight", "neck.bottom_up.32.block.join.conv.weight"):
        torch.testing.assert_close(after[name], before[name])
    old, new = (model["head.outputs.8.weight"] for model in (before, after))
    torch.testing.assert_close(new[[0, 1, 2, 3, 5]], old[:5])  # the box, and the car's new place


def test_a_start_brings_its_model_its_anchors_and_each_anchors_outputs(scenes, tmp_path):
    first = roadsight.train(scenes, tmp_path / "first", model="yolov5n+p2", anchors="evolution", **TINY)
    second = roadsight.train(scenes, tmp_path / "second", weights=first.model, classes="truck", **FROZEN)
    before, after = (roadsight.load(run.model, backend="torch").detector for run in (first, second))
    assert (after.name, after.anchors) == ("yolov5n+p2", before.anchors)
    old, new = (tensors(run.model)["head.outputs.8.weight"].unflatten(0, (3, -1)) for run in (first, second))
    torch.testing.assert_close(new, old[:, [0, 1, 2, 3, 4, 5 + before.classes.index("truck")]])


def test_a_start_keeps_its_skill(trained, scenes, tmp_path):
    settings = {"steps": 10, "window": 96, "batch": 8, "optimizer": {"learning_rate": 1e-4}}
    result = roadsight.train(scenes, tmp_path, weights=trained.model, **settings)
    assert result.start.loaded_share == 1
    assert result.scores.AP50 > trained.scores.AP50 - 0.1


@pytest.mark.parametrize(("weights", "cause"), [(None, "next to nothing fits"), ("best.pt", "import-weights")])
def test_useless_starts_are_refused(trained, scenes, tmp_path, weights, cause):
    with pytest.raises(roadsight.RoadsightError, match=cause):
        roadsight.train(scenes, tmp_path, model="yolov5s", weights=weights or trained.model)


@pytest.mark.slow
@pytest.mark.hub
def test_a_timm_backbone_starts_pretrained_and_then_needs_no_hub(scenes, tmp_path, command):
    result = roadsight.train(scenes, tmp_path, model="yolov5n+timm:resnet18.a1_in1k", **FROZEN)
    published = timm.create_model("resnet18.a1_in1k", pretrained=True).layer3[0].conv1.weight
    torch.testing.assert_close(tensors(result.model)["backbone.features.layer3.0.conv1.weight"], published)
    done = command("evaluate", result.model, "--data", scenes, HF_HUB_OFFLINE="1", HF_HOME=str(tmp_path / "empty"))
    assert done.returncode == 0, done.stderr


def test_a_users_block_trains_and_is_part_of_the_runs_name(scenes, tmp_path):
    settings = TINY | {"model": "yolov5n+spatial-gate"}
    result = roadsight.train(scenes, tmp_path, blocks=EXAMPLE_BLOCKS, **settings)
    assert tensors(result.model)["on_outputs.spatial-gate@16.gate.weight"].shape == (1, 128, 7, 7)
    assert roadsight.evaluate(result.model, scenes, blocks=EXAMPLE_BLOCKS) == result.scores
    with pytest.raises(roadsight.USER_ERRORS, match=r"uses the block 'spatial-gate'.*--blocks"):
        roadsight.load(result.model)

    write_files(tmp_path, {"edited.py": EXAMPLE_BLOCKS.read_text().replace("sigmoid", "tanh")})
    assert roadsight.train(scenes, tmp_path, blocks=tmp_path / "edited.py", **settings).run != result.run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("BLOCKS = {'mine': Block(lambda c: nn.Conv2d(c, 8, 1))}", "must keep its input's shape"),
        ("BLOCKS = {'mine': Block(nn.Identity, at='neck')}", r"mine\.py:3: ValueError: a block goes at one of"),
        ("BLOCKS = {'cam': Block(nn.Identity)}", "name of a built-in change"),
        ("BLOCKS = {'mine': Block(lambda c: nn.Conv2d(c))}", r"fails at .*mine\.py:3: TypeError"),
        ("", "must define BLOCKS"),
    ],
)
def test_faulty_blocks_are_refused_before_training(scenes, tmp_path, line, cause):
    write_files(tmp_path, {"mine.py": f"from torch import nn\nfrom model_defs.user_blocks import Block\n{line}"})
    with pytest.raises(roadsight.USER_ERRORS, match=cause):
        roadsight.train(scenes, tmp_path / "out", model="yolov5n+mine", blocks=tmp_path / "mine.py")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("window", "bf16"), [(64, False), (96, True)])
def test_bf16_is_not_chosen_for_a_kernel_that_reaches_past_its_features(scenes, tmp_path, monkeypatch, window, bf16):
    monkeypatch.setattr(train_step, "has_fast_bf16", lambda _: True)
    config, blocks = TrainConfig(model="yolov5n+spatial-gate", window=window), read_blocks(EXAMPLE_BLOCKS)
    run = plan_run(config, open_dataset(scenes), open_store(tmp_path), DistributedConfig(), blocks)
    assert train_step.TrainStep(run, torch.device("cpu")).bf16 == bf16
