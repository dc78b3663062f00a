import os
import struct
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import roadsight
from data_connectors.storage import open_store
from model_defs.catalog import resolve
from model_defs.errors import ModelError
from model_defs.importers.darknet import layout
from model_defs.importers.inert_pickle import load_inert
from roadsight.cli.main import main
from roadsight.inference.card import read_model
from roadsight.inference.model_files import load_network

PEER_PYTHON = os.environ.get("ROADSIGHT_PEER_PYTHON")
needs_peer = pytest.mark.skipif(not PEER_PYTHON, reason="needs the peers' environment: run `make test-peers`")


def run_peer(script, *arguments):
    done = subprocess.run(
        [PEER_PYTHON, Path(__file__).parents[1] / "peers" / script, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@needs_peer
@pytest.mark.parametrize("name", ["yolov5n", "yolov5m"])
def test_a_checkpoint_of_the_original_yolov5_gives_the_same_outputs(name, tmp_path):
    run_peer("write_yolov5.py", name, tmp_path)
    detector = roadsight.import_weights(tmp_path / "best.pt", name, tmp_path / "model")
    model, peer = (
        load_network(read_model(open_store(tmp_path / "model"))).eval(),
        safetensors.torch.load_file(tmp_path / "outputs.safetensors"),
    )
    with torch.no_grad():
        levels = [level.permute(0, 3, 1, 2, 4) for level in model(peer["images"])]
        found = model.head.candidates([level[:1].permute(0, 2, 3, 1, 4) for level in levels], min_score=0)
    assert (detector.classes, detector.context) == (("car", "bus", "路人"), 416)
    torch.testing.assert_close(levels, [peer[f"level{place}"] for place in range(3)], atol=1e-4, rtol=0)
    assert min(level[..., 0].std() for level in levels) > 0.05

    decoded = peer["decoded"][0]
    corners = torch.cat([decoded[:, :2] - decoded[:, 2:4] / 2, decoded[:, :2] + decoded[:, 2:4] / 2], dim=1)
    torch.testing.assert_close(found.boxes[::3].sort(dim=0).values, corners.sort(dim=0).values, atol=0.02, rtol=1e-4)
    with pytest.raises(ModelError, match=f"its width is that of {name}"):
        roadsight.import_weights(tmp_path / "best.pt", "yolov5s", tmp_path / "other")


class Payload:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("function", [os.mkdir, exec])
def test_a_pickle_that_would_run_code_is_refused(tmp_path, zipped, function):
    mark = str(tmp_path / "ran")
    argument = mark if function is os.mkdir else f"import os; os.mkdir({mark!r})"
    torch.save({"model": Payload(function, argument)}, tmp_path / "bad.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(ModelError, match=r"bad\.pt: refused"):
        roadsight.import_weights(tmp_path / "bad.pt", "yolov5n", tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["bad.pt"]


def test_expected_names_get_stand_ins_and_are_never_called(tmp_path, monkeypatch):
    module = ModuleType("models.yolo")
    module.Model = type("Model", (nn.Sequential,), {"__module__": "models.yolo"})
    monkeypatch.setitem(sys.modules, "models", ModuleType("models"))
    monkeypatch.setitem(sys.modules, "models.yolo", module)
    model = module.Model(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4))
    saves = Payload(np.save, str(tmp_path / "ran.npy"), [1])
    torch.save({"model": model, "fitness": np.array([0.5]), "path": Path("runs"), "other": saves}, tmp_path / "a.pt")
    checkpoint = load_inert((tmp_path / "a.pt").read_bytes())
    torch.testing.assert_close(checkpoint["model"].tensors(), dict(model.state_dict()))
    assert not (tmp_path / "ran.npy").exists()


TINY_CFG = """[net]\r\nwidth=96\r\nheight = 64\r\n[yolo]\r\nmask = 3,4,5\r\nanchors = 1,2, 3,4, 5,6, 7,8, 9,10, 11,12\r
[yolo]\r\n#mask = 9\r\nmask = 0,1,2\r\nanchors = 1,2, 3,4, 5,6, 7,8, 9,10, 11,12"""


@pytest.fixture
def tiny_weights(tmp_path):
    """A two-class YOLOv4-tiny whose values count upwards, so that each one tells where in the file it lay."""
    # 6,056,606 parameters at 80 classes, 3,104 batch-norm channels, and output layers on 512 and 256 channels.
    count = 6_056_606 + 2 * 3_104 - 78 * 3 * (513 + 257)
    (tmp_path / "tiny.weights").write_bytes(struct.pack("<iiiq", 0, 2, 5, 0) + np.arange(count, dtype="<f4").tobytes())
    (tmp_path / "tiny.cfg").write_text(TINY_CFG)
    (tmp_path / "obj.names").write_text("\ufeffcar\r\nbus\r\n\r\n")
    return tmp_path / "tiny.weights"


def test_darknet_weights_are_read_in_darknets_order(tiny_weights, tmp_path, cli):
    files = ("--cfg", tmp_path / "tiny.cfg", "--names", tmp_path / "obj.names")
    cli("import-weights", tiny_weights, "--model", "yolov4-tiny", "--out", tmp_path / "model", *files)
    detector = roadsight.load(tmp_path / "model", backend="torch").detector
    assert (detector.classes, detector.context) == (("car", "bus"), 96)
    assert detector.anchors == tuple((side, side + 1) for side in range(1, 12, 2))

    tensors = safetensors.torch.load_file(tmp_path / "model/weights.safetensors")
    parts = ("norm.bias", "norm.weight", "norm.running_mean", "norm.running_var", "conv.weight")
    assert [tensors[f"backbone.stem.0.{part}"].min() for part in parts] == [0, 32, 64, 96, 128]
    assert tensors["head.outputs.32.bias"].min() == tensors["neck.levels.32.output.conv.weight"].max() + 1
    assert tensors["neck.levels.16.arrive.0.norm.bias"].min() == tensors["head.outputs.32.weight"].max() + 1


@pytest.mark.parametrize("name", ["yolov3", "yolov4"])
def test_darknet_layouts_have_the_published_file_sizes(name):
    published = {"yolov3": 248_007_048, "yolov4": 257_717_640}
    assert 20 + 4 * sum(shape.numel() for _, shape in layout(resolve(name), 80)) == published[name]


@pytest.mark.parametrize(
    ("model", "cut", "cause"),
    [("yolov4-tiny", 0, "give its --cfg"), ("yolov4-tiny", 400, "cut short"), ("yolov3", 0, "fit no yolov3")],
)
def test_darknet_weights_that_do_not_fit_are_refused(tiny_weights, tmp_path, model, cut, cause):
    os.truncate(tiny_weights, tiny_weights.stat().st_size - cut)
    with pytest.raises(SystemExit, match=cause):
        main(["import-weights", str(tiny_weights), "--model", model, "--out", str(tmp_path / "model")])
    assert not (tmp_path / "model").exists()
