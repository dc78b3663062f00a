"""python benchmarks/latency.py [NAME ...]: each model's cost and latency, as a Markdown table.

Latency is the median time from a decoded 640x640 image to boxes, through the predictor,
with random weights and 3 classes.
"""

import statistics
import sys
import time

import numpy as np

from data_connectors.input_config import Scaling
from model_defs.anchors import published_anchors
from model_defs.catalog import MODELS, resolve
from model_defs.cost import cost
from roadsight.inference.card import DetectorConfig
from roadsight.inference.model_files import build
from roadsight.inference.predictor import Predictor

ROUNDS = 3


def milliseconds(name: str) -> float:
    spec, pixels = resolve(name), np.random.default_rng(0).integers(256, size=(640, 640, 3), dtype=np.uint8)
    anchors = tuple(published_anchors(spec))
    detector = DetectorConfig(
        name=name, spec=spec, classes=("a", "b", "c"), anchors=anchors, scaling=Scaling(), context=640
    )
    predictor = Predictor(build(detector), detector)
    seconds = []
    for _ in range(1 + ROUNDS):
        started = time.perf_counter()
        predictor.predict(pixels, min_score=0.9)  # random weights would pass thousands of boxes at a usual threshold
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds[1:])


if __name__ == "__main__":
    print("| model | parameters | GFLOPs | ms |\n| --- | ---: | ---: | ---: |")
    for name in sys.argv[1:] or MODELS:
        parameters, gflops = cost(resolve(name), classes=80)
        print(f"| `{name}` | {parameters:,} | {gflops:.1f} | {milliseconds(name):.0f} |", flush=True)
