import itertools
import os
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from data_connectors.images import Pixels, decode
from data_connectors.storage import Address, read_file
from model_defs.detector import Detector
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.errors import RoadsightError
from roadsight.inference.card import Blueprint, StoredModel
from roadsight.inference.hardware import default_device, keep_freed_memory
from roadsight.inference.model_files import load_network
from roadsight.inference.prediction import DEFAULT_IOU, DEFAULT_MIN_SCORE, Backend, Detection, Filters, Prediction
from roadsight.inference.preprocessing import prepare
from roadsight.inference.replay import Replayed
from roadsight.inference.suppression import suppress

Image = Address | bytes | Pixels

_LARGEST_BATCH, _PIXELS_PER_BATCH = 32, 32 * 640 * 640
_PLAIN_CALLS = 2  # a size that comes this often is likely to come again


class _Named(NamedTuple):
    name: str
    pixels: Pixels


class Predictor:
    """Several threads may use one at a time."""

    def __init__(self, model: Detector, blueprint: Blueprint, device: torch.device | None = None) -> None:
        """Takes `model` over: it can no longer be trained."""
        keep_freed_memory()
        model.fold_batch_norms()
        self.blueprint = blueprint
        self.min_score = DEFAULT_MIN_SCORE
        self.backend = "torch"
        self.device = device or default_device()
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._dense = self.model.dense
        self._lock = threading.Lock()
        if self.device.type == "cuda" and blueprint.spec.is_static:
            self._dense = _in_half_precision(self.model, self.device)

    @classmethod
    def load(
        cls,
        stored: StoredModel,
        blocks: BlockFile = NO_BLOCKS,
        device: torch.device | None = None,
        *,
        backend: Backend = "torch",
        threads: int | None = None,
    ) -> Self:
        """`threads` is the most cores that the network may use."""
        if threads:
            torch.set_num_threads(threads)
        predictor = cls(load_network(stored, blocks), stored.card.blueprint, device)
        predictor.min_score = stored.card.min_score
        return predictor

    @property
    def classes(self) -> tuple[str, ...]:
        return self.blueprint.classes

    def predict(
        self,
        image: Image,
        min_score: float | None = None,
        name: str | None = None,
        *,
        iou: float | None = None,
        classes: Collection[str] | None = None,
    ) -> Prediction:
        """Detect in a file, in a file's bytes, or in a (height, width, 3) array of RGB bytes."""
        (prediction,) = self.predict_batch([image], [Filters(min_score, iou, classes)])
        prediction["image"] = name or prediction["image"]
        return prediction

    def predict_many(
        self,
        images: Iterable[Image],
        min_score: float | None = None,
        *,
        iou: float | None = None,
        classes: Collection[str] | None = None,
    ) -> Iterator[Prediction]:
        """A prediction for each image, in order."""
        return self._stream((image, Filters(min_score, iou, classes)) for image in images)

    def predict_batch(self, images: Sequence[Image], filters: Sequence[Filters]) -> list[Prediction]:
        """A prediction for each of some images of any sizes, each with its own filters."""
        return list(self._stream(zip(images, filters, strict=True)))

    def _stream(self, requests: Iterable[tuple[Image, Filters]]) -> Iterator[Prediction]:
        read = ((_read(image), filters) for image, filters in requests)
        for ((height, width, _), filters), alike in itertools.groupby(read, lambda one: (one[0].pixels.shape, one[1])):
            area = height * width * max(self.blueprint.scaling.for_frame(width, height), 1) ** 2
            size = int(np.clip(_PIXELS_PER_BATCH // area, 1, _LARGEST_BATCH)) if self.device.type == "cuda" else 1
            while batch := [image for image, _ in itertools.islice(alike, size)]:
                found = self.detect([image.pixels for image in batch], **filters._asdict())
                for image, rows in zip(batch, found, strict=True):
                    detections = [
                        Detection(label=self.classes[int(row[5])], score=row[4], box=row[:4]) for row in rows.tolist()
                    ]
                    yield Prediction(image=image.name, width=width, height=height, detections=detections)

    @torch.inference_mode()
    def detect(
        self,
        frames: Sequence[Pixels],
        min_score: float | None = None,
        *,
        iou: float | None = None,
        classes: Collection[str] | None = None,
    ) -> list[NDArray[np.float64]]:
        """For each of some frames of one size, rows of x1, y1, x2, y2, score and class number, from the best down."""
        Filters(min_score, iou, classes).check(self.classes)
        min_score, iou = self.min_score if min_score is None else min_score, DEFAULT_IOU if iou is None else iou
        height, width = frames[0].shape[:2]
        pixels, scaled = prepare(frames, self.blueprint.scaling.for_frame(width, height), self.device)
        with self._lock:
            candidates = self.model.detect(pixels, min_score, self.blueprint.context, self._dense)
        rows = torch.column_stack(suppress(candidates, len(frames), scaled, (width, height), iou)).cpu().numpy()
        if classes is not None:
            rows = rows[np.isin(rows[:, 5], [self.classes.index(name) for name in classes])]
        # Rounded here, so that the very numbers that are scored are the ones written and served.
        rows[:, :4], rows[:, 4] = rows[:, :4].round(2), rows[:, 4].round(5)
        return [rows[rows[:, 6] == place, :6] for place in range(len(frames))]


def _read(image: Image) -> _Named:
    name = "image"
    if isinstance(image, str | os.PathLike):
        name, image = os.fspath(image).rpartition("/")[2], read_file(image)
    pixels = decode(image) if isinstance(image, bytes) else np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise RoadsightError(f"expected (height, width, 3) uint8 pixels, and got {pixels.shape} {pixels.dtype}")
    return _Named(name, pixels)


def _in_half_precision(model: Detector, device: torch.device) -> Replayed:
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            layer.half()

    def dense(pixels: Tensor) -> list[Tensor]:
        with torch.autocast("cuda", torch.float16, cache_enabled=False):
            return model.dense(pixels)

    return Replayed(dense, device, _PLAIN_CALLS)
