"""Ultralytics' side of the benchmarks. It runs in the peer's environment: peer_side.py TASK OPTIONS_AS_JSON."""

import itertools
import json
import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from turns import Turns
from ultralytics import YOLO
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils import torch_utils

torch_utils.NUM_THREADS = os.cpu_count()  # it would leave one core idle, which is half of a small machine

ON_GPU = torch.cuda.is_available()
# Its fastest settings. It refuses bf16 on a CPU. On a GPU, fp16 would make it download a model for a check.
FASTEST = {"imgsz": 640, "cache": "ram", "workers": os.cpu_count(), "deterministic": False, "plots": False}
FASTEST |= {"amp": "bf16" if ON_GPU else False, "pretrained": False, "verbose": False}


class Trainer(DetectionTrainer):
    def build_dataset(self, *arguments, **named):
        dataset = super().build_dataset(*arguments, **named)
        if dataset.cache != "ram":
            print("The peer has too little memory for its cache, so it is slower than it could be", file=sys.stderr)
        return dataset

    def read_results_csv(self):
        return {}  # only copied into checkpoints, and it needs polars

    def validate(self):
        return {}, 0.0  # it would score its last epoch, whatever `val` says

    def final_eval(self):
        """And then once more."""


def training_rate(model: str, **settings) -> None:
    turns, yolo = Turns(12, torch.cuda.synchronize), YOLO(f"{model}.yaml")
    yolo.add_callback("on_train_batch_end", lambda trainer: turns.tick(trainer.batch_size))
    yolo.train(trainer=Trainer, epochs=10_000, patience=0, val=False, save=False, **FASTEST | settings)


def train(model: str, curve: str, validations: int, **settings) -> None:
    """Trains to the end, and keeps the weights now and then. They are scored afterwards, off the clock."""
    yolo, kept = YOLO(f"{model}.yaml"), []
    every = max(settings["epochs"] // validations, 1)

    def keep(trainer) -> None:
        if (trainer.epochs - 1 - trainer.epoch) % every == 0:
            weights = {name: tensor.clone() for name, tensor in trainer.ema.ema.state_dict().items()}
            torch.cuda.synchronize() if ON_GPU else None
            kept.append({"epoch": trainer.epoch + 1, "time": time.time(), "weights": weights})

    yolo.add_callback("on_train_epoch_end", keep)
    yolo.train(trainer=Trainer, patience=0, val=False, save=False, **FASTEST | settings)
    torch.save(kept, curve)


def predict_along(weights: str, curve: str, images: list[str], out: str) -> None:
    """Detections on `images` at each kept epoch, as JSON Lines in `out`."""
    frames, points = [cv2.imread(image) for image in images], []
    for kept in torch.load(curve):
        yolo = YOLO(weights)
        yolo.model.load_state_dict(kept.pop("weights"))
        chunks = (frames[start : start + 50] for start in range(0, len(frames), 50))
        results = [result for chunk in chunks for result in yolo.predict(chunk, conf=0.001, max_det=500, verbose=False)]
        points.append(kept | {"rows": [result.boxes.data.tolist() for result in results]})
    Path(out).write_text(json.dumps(points))


def prediction_rate(weights: str, images: list[str], batch: int, **settings) -> None:
    turns, yolo = Turns(20, torch.cuda.synchronize), YOLO(weights)
    frames = itertools.cycle([cv2.imread(image) for image in images])
    while True:
        results = yolo.predict(list(itertools.islice(frames, batch)), quantize=16, verbose=False, **settings)
        turns.tick(len([result.boxes.data.cpu() for result in results]))


def export(model: str, classes: int, weights: str, images: list[str], imgsz: list[int]) -> None:
    """An untrained model, and its OpenVINO export beside it."""
    from torch.utils.flop_counter import FlopCounterMode
    from ultralytics.nn.tasks import DetectionModel

    network = DetectionModel(f"{model}.yaml", nc=classes, verbose=False)
    with torch.no_grad():  # with the norms as they start, activations dwindle to numbers that are slow to work with
        for layer in network.modules():
            layer.momentum = 1.0
            if isinstance(layer, torch.nn.Conv2d) and layer.out_channels == classes and layer.bias is not None:
                layer.weight *= 1e-3  # leaves the class scores at their low prior
        frames = np.stack([cv2.imread(image)[:320, :320] for image in images])
        network.train()(torch.from_numpy(frames).permute(0, 3, 1, 2) / 255)
    torch.save({"model": network.eval(), "train_args": {}}, weights)
    YOLO(weights).export(format="openvino", imgsz=imgsz)
    fused = YOLO(weights).model.fuse(verbose=False).eval()
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        fused(torch.zeros(1, 3, 640, 640))
    print(f"{model}: {counter.get_total_flops() / 1e9:.1f} GFLOPs at 640x640", flush=True)


def jpeg_rate(weights: str, images: list[str], imgsz: list[int]) -> None:
    turns, yolo = Turns(5), YOLO(weights, task="detect")
    for file in itertools.cycle([np.fromfile(image, np.uint8) for image in images]):
        (result,) = yolo.predict(cv2.imdecode(file, cv2.IMREAD_COLOR), imgsz=imgsz, verbose=False)
        assert len(result.boxes.data.tolist()) < 20, "its false boxes would cost it time that a trained model saves"
        turns.tick(1)


def loading_rate(data: str, cache: str | bool) -> None:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset
    from ultralytics.data.utils import check_det_dataset

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    about = check_det_dataset(data)
    dataset = build_yolo_dataset(get_cfg(overrides={"imgsz": 640, "cache": cache}), about["train"], 16, about)
    turns, places = Turns(50), itertools.cycle(range(len(dataset)))
    while True:
        turns.tick(len(dataset.collate_fn([dataset[next(places)] for _ in range(16)])["img"]))


if __name__ == "__main__":
    tasks = {
        task.__name__: task
        for task in (training_rate, train, predict_along, prediction_rate, export, jpeg_rate, loading_rate)
    }
    tasks[sys.argv[1]](**json.loads(sys.argv[2]))
