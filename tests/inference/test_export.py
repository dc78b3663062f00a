import json
import os
import re
import shutil

import numpy as np
import onnxruntime
import pytest
import torch

import roadsight
from data_connectors.storage import open_store
from model_defs.catalog import MODELS
from roadsight.api.inputs import read_blocks
from roadsight.inference.card import read_model
from roadsight.inference.model_files import load_network
from tests.inference.support import rows, share_with_twins, untrained
from tests.support import EXAMPLE_BLOCKS

# Between them, these have every kind of layer.
MIXTURES = [
    "song-yolov5n+c2f+se-outside+eca+deconv+parallel+mrefe",
    "yolov5n+hornet+sc-yolo+nhn+points",
    "zhao-yolov4-tiny+scale-n",
    "yolov4+scale-n",
]
EVERY_VARIANT = [
    *(name for name in MODELS if re.search("yolov5n|roadsight-n|tiny", name)),
    "yolov3+scale-n",
    "yolov5n+timm:resnet18",
]
EXPORTS = [(name, "openvino") for name in MIXTURES] + [("yolov5n+c3-dcn", "onnx")]
EXPORTS += [
    pytest.param(name, format, marks=pytest.mark.exhaustive)
    for name in MIXTURES + EVERY_VARIANT
    for format in ("openvino", "onnx")
    if (name, format) not in EXPORTS
]

BRANCHING_BLOCK = """
import torch
from model_defs.user_blocks import Block

class Branching(torch.nn.Module):
    def forward(self, x):
        return x if x.shape[2] > 3 else -x

BLOCKS = {"branching": Block(lambda channels: Branching())}
"""


@pytest.mark.slow
@pytest.mark.parametrize(("name", "format"), EXPORTS)
def test_an_export_gives_the_originals_boxes(name, format, tmp_path, fp32):
    model = untrained(name, tmp_path / "model")
    result = roadsight.export(model, tmp_path / "out", format=format)
    pixels = np.random.default_rng(0).integers(256, size=(3, 96, 64, 3), dtype=np.uint8)
    exported, original = roadsight.load(result.model), roadsight.load(model, backend="torch")
    assert exported.backend == "openvino fp32"
    found, expected = (rows(one.predict(pixels[0], min_score=1e-4)) for one in (exported, original))
    assert share_with_twins(found, expected, pixels=0.1, score=1e-3) > 0.95

    if format == "onnx":  # in another runtime, in a batch, and against the decoding that PyTorch's path uses
        boxes, scores = onnxruntime.InferenceSession(result.network).run(["boxes", "scores"], {"pixels": pixels})
        network = load_network(read_model(open_store(model))).eval()
        with torch.no_grad():
            wanted = network.detect(torch.from_numpy(pixels), 0, network.dense)
        last = (wanted.images == 2) & (wanted.labels == 1)
        expected = torch.column_stack([wanted.boxes, wanted.scores])[last].numpy()
        # An untrained network's boxes can be 100,000 px wide, where fp32's rounding alone is over the tolerance.
        found, expected = np.vstack([boxes[2], scores[2, 1]]).T.clip(-100, 200), expected.clip(-100, 200)
        assert share_with_twins(found, expected, pixels=0.1, score=1e-3) > 0.99
        assert os.fsencode(torch.__path__[0]) not in (tmp_path / "out/model.onnx").read_bytes()


@pytest.mark.slow
def test_int8_is_measured_and_is_a_model_like_any_other(cli, trained, scenes, tmp_path):
    result = json.loads(cli("export", trained.model, "--out", tmp_path / "int8", "--int8", "--json"))
    assert result["AP_fp32"] == pytest.approx(trained.scores.AP)
    assert result["AP_change"] == result["AP"] - result["AP_fp32"] != 0
    assert result["AP_change"] > -0.04  # ten images
    assert (tmp_path / "int8/model.bin").stat().st_size < (tmp_path / "int8/weights.safetensors").stat().st_size / 3

    read_model(open_store(tmp_path / "int8")).save(open_store(copy := tmp_path / "copy"))
    assert roadsight.load(copy).backend == "openvino int8"
    assert roadsight.evaluate(copy, scenes).AP == result["AP"] == read_model(open_store(copy)).card.validation.AP
    with pytest.raises(roadsight.RoadsightError, match="is an export"):
        roadsight.export(copy, tmp_path / "again")
    (copy / "model.bin").write_bytes(b"other")
    with pytest.raises(roadsight.RoadsightError, match=r"model\.bin is damaged"):
        roadsight.load(copy)


@pytest.mark.slow
def test_an_export_needs_no_file_of_blocks(tmp_path, scenes, pictures, fp32):
    blocks = read_blocks(EXAMPLE_BLOCKS)
    model = untrained("+".join(["yolov4-tiny+scale-n", *blocks.blocks]), tmp_path / "model", blocks, classes=("a",))
    original = roadsight.load(model, blocks=EXAMPLE_BLOCKS)
    exported = roadsight.load(roadsight.export(model, tmp_path / "out", format="openvino", blocks=EXAMPLE_BLOCKS).model)
    assert roadsight.predict(tmp_path / "out", scenes / "images/val", out=tmp_path / "found.jsonl").images == 10
    assert (original.backend, exported.backend) == ("torch fp32", "openvino fp32")
    assert share_with_twins(*(rows(one.predict(pictures[0], 1e-4)) for one in (exported, original)), 0.1, 1e-3) > 0.95


def test_a_block_that_tracing_would_change_is_refused(tmp_path):
    (file := tmp_path / "blocks.py").write_text(BRANCHING_BLOCK)
    model = untrained("yolov4-tiny+scale-n+branching", tmp_path / "model", read_blocks(file))
    with pytest.raises(roadsight.RoadsightError, match="its boxes would differ"):
        roadsight.export(model, tmp_path / "out", format="openvino", blocks=file)
    assert open_store(tmp_path / "out").is_empty()


def test_what_cannot_be_exported_is_refused_at_once(trained, tmp_path):
    model = shutil.copytree(trained.model, tmp_path / "model")
    card = json.loads((model / "model.json").read_text())

    def refusal(out=tmp_path / "out", **options):
        (model / "model.json").write_text(json.dumps(card))
        with pytest.raises(roadsight.RoadsightError) as error:
            roadsight.export(model, out, **options)
        return str(error.value)

    assert "already holds files" in refusal(out=model)
    assert "OpenVINO only" in refusal(format="onnx", int8=True)
    card["lineage"]["data"]["address"] = str(tmp_path / "moved")
    assert "name it with --data" in refusal(int8=True)
    card["blueprint"] |= {"spec": {"family": "ssd"}, "anchors": []}
    assert "only YOLO models" in refusal()
