"""The baseline for prediction: a model's network and box decoding in plain eager PyTorch.

Batch norms stay unfolded, and the memory layout and glibc's allocator are as they come.
"""

from collections.abc import Callable

import torch
from torchvision.ops import batched_nms

from data_connectors.images import decode, resize
from data_connectors.storage import open_store
from roadsight.inference.card import read_model
from roadsight.inference.model_files import load_network


def plain_detector(model: str, long_side: int | None = None) -> Callable[[bytes], list[list[float]]]:
    stored = read_model(open_store(model))
    network = load_network(stored).eval()

    @torch.no_grad()
    def detect(file: bytes) -> list[list[float]]:
        pixels = decode(file)
        scale = long_side / max(pixels.shape) if long_side else 1
        image = torch.tensor(resize(pixels, scale)).permute(2, 0, 1).contiguous()[None] / 255
        image = torch.nn.functional.pad(image, (0, -image.shape[3] % 32, 0, -image.shape[2] % 32))
        found = network.head.candidates(network(image), stored.card.min_score)
        return (found.boxes[batched_nms(*found[:3], 0.6)] / scale).tolist()

    return detect
