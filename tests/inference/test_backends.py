import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms

import roadsight
from model_defs.detector import Candidates
from roadsight.inference.backends import conversion
from roadsight.inference.prediction import Filters
from roadsight.inference.suppression import suppress
from tests.inference.support import rows, share_with_twins


def test_openvino_is_the_default_and_keeps_the_score(trained, scenes):
    assert roadsight.load(trained.model).backend.startswith("openvino")
    default, plain = (roadsight.evaluate(trained.model, scenes, split="all", backend=one) for one in ("auto", "torch"))
    assert plain.AP > 0.3
    assert pytest.approx(plain.AP, abs=0.01) == default.AP


def test_openvino_gives_pytorchs_boxes_at_any_frame_size(trained, pictures, fp32):
    frames = [pictures[0], pictures[1][:70], np.hstack(pictures[2:4])[:, :201], np.vstack(pictures[4:6])[:230, :90]]
    fast, plain = (roadsight.load(trained.model, backend=backend) for backend in ("openvino", "torch"))
    for frame in frames:
        assert share_with_twins(*(rows(one.predict(frame, 0.003)) for one in (fast, plain)), 0.02, 1e-4) > 0.97


def test_no_result_depends_on_batch_threads_or_other_callers(trained, pictures, fp32):
    frames = [picture[: 160 - 20 * (place % 3)] for place, picture in enumerate(pictures[:12])]
    one_core, two_cores = (roadsight.load(trained.model, threads=threads) for threads in (1, 2))
    alone = [one_core.predict(frame, 0.01) for frame in frames]
    assert all(prediction["detections"] for prediction in alone)
    assert list(two_cores.predict_many(frames, 0.01)) == alone
    assert two_cores.predict_batch(frames[::-1], [Filters(0.01)] * len(frames)) == alone[::-1]
    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(lambda frame: two_cores.predict(frame, 0.01), frames)) == alone


def test_without_openvino_pytorch_serves(trained, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    assert roadsight.load(trained.model).backend == "torch fp32"
    with pytest.raises(roadsight.RoadsightError, match="OpenVINO is not installed"):
        roadsight.load(trained.model, backend="openvino")


def test_a_conversion_is_kept_and_a_damaged_one_is_made_again(trained, pictures, monkeypatch):
    expected, conversions, convert = roadsight.load(trained.model).predict(pictures[0]), [], conversion.to_openvino
    monkeypatch.setattr(conversion, "to_openvino", lambda model: conversions.append(model) or convert(model))
    assert roadsight.load(trained.model).predict(pictures[0]) == expected
    assert not conversions
    for path in Path(os.environ["ROADSIGHT_CACHE"], "networks").iterdir():
        content = path.read_bytes()
        path.write_bytes(content[:-5000] + bytes(100) + content[-4900:])
    assert roadsight.load(trained.model).predict(pictures[0]) == expected
    assert len(conversions) == 1


def test_openvinos_telemetry_is_off_by_default(tmp_path):
    """CI=true keeps a failure of this test from sending anything."""
    program = "import roadsight.inference.backends.openvino_library, openvino_telemetry as t\n"
    program += "print(t.Telemetry.opted_out_by_env())"
    environment = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    environment |= {"HOME": str(tmp_path), "CI": "true"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "True\n"


FIRST_USE_FROM_THREADS = """
import threading, numpy
from roadsight.inference.backends.openvino_library import ov

together = threading.Barrier(16)

def use():
    together.wait()
    ov.Tensor(numpy.zeros(8, numpy.uint8), shared_memory=True).data

for _ in range(together.parties):
    threading.Thread(target=use).start()
"""


def test_threads_that_first_use_openvino_at_once_do_not_deadlock():
    assert subprocess.run([sys.executable, "-c", FIRST_USE_FROM_THREADS], timeout=60).returncode == 0


@pytest.mark.parametrize("iou", [0, 0.3, 0.6, 1])
def test_suppression_equals_torchvisions(iou):
    torch.manual_seed(0)
    corners, sides = 100 * torch.rand(2, 900, 2, dtype=torch.float64)
    boxes, scores = torch.cat([corners, corners + 1 + sides / 2], dim=1), torch.rand(900)
    found = Candidates(boxes, scores, torch.randint(3, (900,)), torch.randint(2, (900,)))
    expected = batched_nms(boxes, scores.double(), 2 * found.labels + found.images, iou)
    assert torch.equal(suppress(found, 2, iou).boxes, boxes[expected])
