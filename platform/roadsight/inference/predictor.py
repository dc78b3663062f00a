import os
from typing import Any, Self

import cv2
import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from data_connectors.images import BACKGROUND, Pixels, decode, resize
from data_connectors.storage import Address, read_file
from model_defs.detector import Candidates, Detector
from model_defs.tiling import round_up
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.errors import RoadsightError
from roadsight.inference.card import Blueprint, StoredModel
from roadsight.inference.hardware import default_device, keep_freed_memory
from roadsight.inference.model_files import load_network
from roadsight.inference.prediction import DEFAULT_MIN_SCORE, Detection, Prediction

_NMS_IOU = 0.6
# The best candidates go on to NMS: one for each 100 input pixels, within these bounds.
_PIXELS_PER_CANDIDATE, _FEWEST_CANDIDATES, _MOST_CANDIDATES = 100, 1_000, 30_000


class Predictor:
    """Finds objects in one image at a time, so that no result depends on what else is in a batch."""

    def __init__(self, model: Detector, blueprint: Blueprint, device: torch.device | None = None) -> None:
        """Takes `model` over: it can no longer be trained."""
        keep_freed_memory()
        model.fold_batch_norms()
        self.blueprint = blueprint
        self.device = device or default_device()
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def load(cls, stored: StoredModel, blocks: BlockFile = NO_BLOCKS, device: torch.device | None = None) -> Self:
        return cls(load_network(stored, blocks), stored.card.blueprint, device)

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
        found = self.model.detect(torch.from_numpy(padded).to(self.device), min_score, self.blueprint.context)
        most = min(max(height * width // _PIXELS_PER_CANDIDATE, _FEWEST_CANDIDATES), _MOST_CANDIDATES)
        best = found.scores.argsort(descending=True, stable=True)[:most]
        return Candidates(*(part[best] for part in found))


def _rounded(values: Tensor, decimals: int) -> list[Any]:
    return values.cpu().double().round(decimals=decimals).tolist()
