import os
from typing import Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from data_connectors.images import BACKGROUND, Pixels, decode, resize
from data_connectors.storage import Address, Store, read_file
from model_defs.blocks.conv import fold_batch_norms
from model_defs.detector import Detector, as_input
from model_defs.heads.anchor_head import Candidates
from roadsight.errors import RoadsightError
from roadsight.inference.card import Blueprint, read_card
from roadsight.inference.hardware import default_device, keep_freed_memory
from roadsight.inference.model_files import load_network
from roadsight.inference.prediction import DEFAULT_MIN_SCORE, Detection, Prediction
from roadsight.inference.tiling import round_up, run_in_tiles

_NMS_IOU = 0.6
_TILE = 1536
# The best candidates go on to NMS: one for each 100 input pixels, within these bounds.
_PIXELS_PER_CANDIDATE, _FEWEST_CANDIDATES, _MOST_CANDIDATES = 100, 1_000, 30_000


class Predictor:
    """Finds objects in one image at a time, so that no result depends on what else is in a batch."""

    def __init__(self, model: Detector, blueprint: Blueprint, device: torch.device | None = None) -> None:
        """Takes `model` over: it can no longer be trained."""
        keep_freed_memory()
        fold_batch_norms(model)
        self.blueprint = blueprint
        self.device = device or default_device()
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def load(cls, store: Store, device: torch.device | None = None) -> Self:
        card = read_card(store)
        return cls(load_network(store, card), card.blueprint, device)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.blueprint.classes

    def predict(
        self, image: Address | bytes | Pixels, min_score: float = DEFAULT_MIN_SCORE, name: str | None = None
    ) -> Prediction:
        """Detect in a file, in a file's bytes, or in a (height, width, 3) array of RGB bytes."""
        if isinstance(image, str | os.PathLike):
            name, image = name or os.fspath(image).rpartition("/")[2], read_file(image)
        pixels = decode(image) if isinstance(image, bytes) else np.asarray(image)
        if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
            raise RoadsightError(f"expected (height, width, 3) uint8 pixels, and got {pixels.shape} {pixels.dtype}")
        height, width = pixels.shape[:2]
        return Prediction(image=name or "image", width=width, height=height, detections=self._detect(pixels, min_score))

    @torch.inference_mode()
    def _detect(self, original: Pixels, min_score: float) -> list[Detection]:
        height, width = original.shape[:2]
        pixels = resize(original, self.blueprint.scaling.for_frame(width, height))
        boxes, scores, labels = self._candidates(pixels, min_score)

        stretch = boxes.new_tensor([width / pixels.shape[1], height / pixels.shape[0]] * 2)
        boxes = (boxes * stretch).clamp(min=0).minimum(boxes.new_tensor([width, height] * 2))
        visible = (boxes[:, 2:] - boxes[:, :2] >= 0.5).all(dim=1).nonzero()[:, 0]
        kept = visible[batched_nms(boxes[visible], scores[visible], labels[visible], _NMS_IOU)]

        # Rounded here, so that the very numbers that are scored are the ones written and served.
        rows = zip(labels[kept].tolist(), _rounded(scores[kept], 5), _rounded(boxes[kept], 2), strict=True)
        return [Detection(label=self.classes[label], score=score, box=box) for label, score, box in rows]

    def _candidates(self, pixels: Pixels, min_score: float) -> Candidates:
        height, width = pixels.shape[:2]
        below, right = round_up(height) - height, round_up(width) - width
        padded = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=(BACKGROUND,) * 3)
        head, margin = self.model.head, round_up(self.blueprint.context / 2)
        levels = run_in_tiles(self._forward, torch.from_numpy(padded).to(self.device), head.strides, _TILE, margin)
        found = head.candidates(levels, min_score)
        most = min(max(height * width // _PIXELS_PER_CANDIDATE, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
        best = found.scores.argsort(descending=True, stable=True)[:most]
        return Candidates(*(part[best] for part in found))

    def _forward(self, pixels: Tensor) -> list[Tensor]:
        return [level[0] for level in self.model(as_input(pixels[None]))]


def _rounded(values: Tensor, decimals: int) -> list:  # type: ignore[type-arg]
    return values.cpu().double().round(decimals=decimals).tolist()
