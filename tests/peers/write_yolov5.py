"""Run in the peers' environment: has the `yolov5` package write a checkpoint with random weights, and its outputs."""

import os
import sys
from pathlib import Path

name, out = sys.argv[1], Path(sys.argv[2])
os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLOv5_AUTOINSTALL="false")
os.environ.update(YOLO_CONFIG_DIR=str(out), YOLOV5_CONFIG_DIR=str(out))

import numpy as np  # noqa: E402
import safetensors.torch  # noqa: E402
import torch  # noqa: E402
from yolov5.models import yolo  # noqa: E402

torch.manual_seed(0)
model = yolo.DetectionModel(str(Path(yolo.__file__).with_name(f"{name}.yaml")), nc=3)
model.names = {0: "car", 1: "bus", 2: "路人"}
model.model[-1].anchors *= 1.25
images = torch.rand(4, 3, 128, 192)
with torch.no_grad():
    # Fresh batch norms would hide any mix-up between their tensors, and would let the signal die out.
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.3, 0.7)
            layer.bias.uniform_(-0.3, 0.3)
    model.train()(images)
    extras = {"epoch": 3, "best_fitness": np.array([0.5]), "opt": {"imgsz": 416, "save_dir": Path("runs")}}
    torch.save({"model": None, "ema": model.half(), **extras}, out / "best.pt")
    decoded, levels = model.float().eval()(images)

outputs = {"images": images, "decoded": decoded, **{f"level{place}": level for place, level in enumerate(levels)}}
safetensors.torch.save_file({key: value.contiguous() for key, value in outputs.items()}, out / "outputs.safetensors")
