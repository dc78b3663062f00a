"""Each family learns a few images by heart, through the real loop, predictor and scorer."""

import shutil

import pytest

import roadsight
from data_connectors.storage import open_store
from data_connectors.synthetic import Scenes, generate

pytestmark = pytest.mark.slow

UNCHANGED = dict.fromkeys(("zoom", "shift", "flip_left_right", "hue", "saturation", "brightness", "contrast"), 0)
YOLO = {"steps": 200, "batch": 4, "optimizer": {"learning_rate": 5e-3}}
TORCHVISION = {"steps": 100, "batch": 1, "optimizer": {"name": "adamw", "learning_rate": 3e-4}}
FAMILIES = {
    **dict.fromkeys(["roadsight-n", "yolov5n", "song-yolov5n", "zhou-yolov5n", "zhang-yolov5n"], YOLO),
    **dict.fromkeys(["yolov5n-c2f+eca", "yolov5n-hornet", "yolov5n-convnext"], YOLO),
    **dict.fromkeys(["yolov3+scale-n", "yolov4+scale-n", "yolov4-tiny+scale-n", "zhao-yolov4-tiny+scale-n"], YOLO),
    **dict.fromkeys(["faster-rcnn-zf", "ssd"], TORCHVISION),
    "faster-rcnn": TORCHVISION | {"steps": 40, "batch": 3},  # its deepest batch norms need more than one small image
}
ONE_OF_EACH_LOSS = ["yolov5n", "zhao-yolov4-tiny+scale-n"]  # and the `trained` fixture has the point head's


@pytest.fixture(scope="module")
def few_images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    generate(open_store(folder), Scenes(images=5, size=96, shortest=24, longest=48))
    for part in ("images", "labels"):
        shutil.rmtree(folder / part / "val")
        next((folder / part / "train").glob("*3.*")).unlink()
        shutil.copytree(folder / part / "train", folder / part / "val")
    return folder


@pytest.mark.parametrize(
    "model", [pytest.param(name, marks=[pytest.mark.exhaustive] * (name not in ONE_OF_EACH_LOSS)) for name in FAMILIES]
)
def test_a_family_fits_a_few_images(model, few_images, tmp_path):
    frames = {"layout": "frames", "image_size": 96, "augment": {"mosaic": "none", **UNCHANGED}}
    result = roadsight.train(
        few_images, tmp_path, model=model, labels={"keep_leaks": True}, **frames, **FAMILIES[model]
    )
    shutil.rmtree(tmp_path)
    assert result.scores.AP50 >= 0.9
