"""python benchmarks/prediction.py MODEL IMAGES: JPEG bytes in and boxes out, in a process and over HTTP.

The baseline is the same network and box decoding in plain eager PyTorch: batch norms unfolded, the default memory
layout, and glibc's allocator as it comes. It neither resizes nor pads, so the images' sides must be multiples of 32.
"""

import sys
from collections.abc import Callable

import requests
import torch
from timing import apart, race
from torchvision.ops import batched_nms

import roadsight
from data_connectors.images import decode
from data_connectors.storage import open_store
from roadsight.cluster.serving import serving
from roadsight.inference.card import read_model
from roadsight.inference.model_files import load_network
from roadsight.inference.sources import list_source

IMAGES = 30


def on_images(detect: Callable[[bytes], object], source: str) -> Callable[[], object]:
    store, keys = list_source(source)
    files = [store.read(key) for key in keys[:IMAGES]]
    return lambda: [detect(file) for file in files]


def ours(model: str, source: str) -> Callable[[], object]:
    return on_images(roadsight.load(model).predict, source)


def plain(model: str, source: str) -> Callable[[], object]:
    network = load_network(read_model(open_store(model))).eval()

    @torch.no_grad()
    def detect(file: bytes) -> object:
        levels = network(torch.tensor(decode(file)).permute(2, 0, 1).contiguous()[None] / 255)
        found = network.head.candidates(levels, min_score=0.25)
        return found.boxes[batched_nms(*found[:3], 0.6)].tolist()

    return on_images(detect, source)


if __name__ == "__main__":
    model, source = sys.argv[1:]
    with apart(ours, model, source) as here, apart(plain, model, source) as baseline, serving(open_store(model)) as url:
        session = requests.Session()
        over_http = on_images(lambda file: session.post(url, file).raise_for_status(), source)
        race(f"{IMAGES} images", {"roadsight": here, "plain PyTorch": baseline, "roadsight over HTTP": over_http})
