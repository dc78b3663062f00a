import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray

from data_connectors.images import Pixels, decode
from data_connectors.input_config import Scaling
from data_connectors.storage import Address, read_file
from data_connectors.stretching import to_8_bits
from model_defs.detector import Candidates, Detector
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.errors import RoadsightError
from roadsight.inference.ahead import map_ahead
from roadsight.inference.backends.choice import open_network
from roadsight.inference.backends.network import Network
from roadsight.inference.backends.pytorch import TorchNetwork
from roadsight.inference.card import DetectorConfig, StoredModel
from roadsight.inference.hardware import default_device, keep_freed_memory
from roadsight.inference.prediction import DEFAULT_IOU, DEFAULT_MIN_SCORE, Backend, Detection, Filters, Prediction
from roadsight.inference.preprocessing import Input, pyramid
from roadsight.inference.scales import Scales, merged
from roadsight.inference.suppression import best_in_frame, demote_twins, people_among, suppress
from roadsight.inference.tiling import search_in_tiles

Image = Address | bytes | Pixels
Rows = NDArray[np.float64]

MAX_BATCH, _PIXELS_PER_BATCH = 32, 32 * 640 * 640
_SCORE_DIGITS = 5


class _Named(NamedTuple):
    name: str
    pixels: Pixels


class Predictor:
    """Several threads may use one at a time."""

    def __init__(self, model: Detector | Network, detector: DetectorConfig, device: torch.device | None = None) -> None:
        """Takes `model` over: it can no longer be trained."""
        keep_freed_memory()
        if isinstance(model, Detector):
            model = TorchNetwork(model, detector.spec, device or default_device())
        self.network: Network = model
        self.device, self.backend = self.network.device, self.network.name
        self.detector = detector
        self._people = people_among(detector.classes, self.device)
        self.min_score = DEFAULT_MIN_SCORE
        self.tiles: bool | None = None

    @classmethod
    def load(
        cls,
        stored: StoredModel,
        blocks: BlockFile = NO_BLOCKS,
        device: torch.device | None = None,
        *,
        backend: Backend = "torch",
        threads: int | None = None,
        tiles: bool | None = None,
        image_size: int | None = None,
    ) -> Self:
        """The options are those of `roadsight.load`."""
        detector = stored.card.detector
        if image_size is not None:
            if tiles or image_size < 1:
                raise RoadsightError("an image size is a positive number, and stands in the place of tiles")
            detector, tiles = detector.model_copy(update={"scaling": Scaling(long_side=image_size)}), False
        predictor = cls(open_network(stored, blocks, device, backend, threads), detector)
        predictor.min_score, predictor.tiles = stored.card.min_score, tiles
        return predictor

    @property
    def classes(self) -> tuple[str, ...]:
        return self.detector.classes

    def predict(
        self,
        image: Image,
        min_score: float | None = None,
        name: str | None = None,
        *,
        iou: float | None = None,
        classes: Collection[str] | None = None,
    ) -> Prediction:
        """Detect in a file, in a file's bytes, in (height, width, 3) RGB bytes, or in a raw (height, width) frame."""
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
        requests = zip(images, filters, strict=True)
        return [self._predict_one(next(requests))] if len(images) == 1 else list(self._stream(requests))

    def detect(
        self,
        frames: Sequence[Pixels],
        min_score: float | None = None,
        *,
        iou: float | None = None,
        classes: Collection[str] | None = None,
    ) -> list[Rows]:
        """For each of some frames of one size, rows of x1, y1, x2, y2, score and class number, from the best down."""
        return self._detect(frames, Filters(min_score, iou, classes), in_stream=False)

    def _stream(self, requests: Iterable[tuple[Image, Filters]]) -> Iterator[Prediction]:
        """A GPU takes batches. On a CPU each image runs alone, so that no result depends on the others."""
        if self.device.type == "cuda":
            return self._in_batches(requests)
        if self.network.streams == 1:
            return map(self._predict_one, requests)
        # One thread more than streams, so that none waits while an image is decoded.
        return map_ahead(partial(self._predict_one, in_stream=True), requests, self.network.streams + 1)

    def _predict_one(self, request: tuple[Image, Filters], in_stream: bool = False) -> Prediction:
        image = _read(request[0])
        return self._prediction(image, *self._detect([image.pixels], request[1], in_stream))

    def _in_batches(self, requests: Iterable[tuple[Image, Filters]]) -> Iterator[Prediction]:
        read = ((_read(image), filters) for image, filters in requests)
        for ((height, width, _), filters), alike in itertools.groupby(read, lambda one: (one[0].pixels.shape, one[1])):
            area = height * width * max(Scales(self.detector, self.tiles).for_frame(width, height)[0].scale, 1) ** 2
            size = int(np.clip(_PIXELS_PER_BATCH // area, 1, MAX_BATCH))
            while batch := [image for image, _ in itertools.islice(alike, size)]:
                yield from map(self._prediction, batch, self._detect([image.pixels for image in batch], filters, False))

    def _prediction(self, image: _Named, rows: Rows) -> Prediction:
        height, width, _ = image.pixels.shape
        detections = [Detection(label=self.classes[int(row[5])], score=row[4], box=row[:4]) for row in rows.tolist()]
        return Prediction(image=image.name, width=width, height=height, detections=detections)

    @torch.inference_mode()
    def _detect(self, frames: Sequence[Pixels], filters: Filters, in_stream: bool) -> list[Rows]:
        filters.check(self.classes)
        min_score = self.min_score if filters.min_score is None else filters.min_score
        iou = DEFAULT_IOU if filters.iou is None else filters.iou
        search = partial(self.network.candidates, min_score=max(min_score - 10**-_SCORE_DIGITS, 0), in_stream=in_stream)
        scales, size = Scales(self.detector, self.tiles), (frames[0].shape[1], frames[0].shape[0])

        def found_in(scaled: Input) -> Candidates:
            found = best_in_frame(search_in_tiles(search, scaled.pixels, scales.tiles), scaled.filled, size)
            return suppress(found, len(frames), iou)

        passes = scales.for_frame(*size)
        levels = map(found_in, pyramid(frames, [one.scale for one in passes], self.device))
        found = next(levels)
        for coarser, (_, shortest) in zip(levels, passes[1:], strict=True):
            found = merged(found, coarser, shortest)
        if len(passes) > 1:
            found = suppress(found, len(frames), iou)
        if len(self.classes) > 1:
            found = demote_twins(found, len(frames), iou, self._people)

        rows = torch.column_stack(found).cpu().numpy()
        if filters.classes is not None:
            rows = rows[np.isin(rows[:, 5], [self.classes.index(name) for name in filters.classes])]
        # Rounded here, so that the very numbers that are scored are the ones written and served.
        rows[:, :4], rows[:, 4] = rows[:, :4].round(2), rows[:, 4].round(_SCORE_DIGITS)
        rows = rows[rows[:, 4] >= min_score]
        return [rows[rows[:, 6] == place, :6] for place in range(len(frames))]


def _read(image: Image) -> _Named:
    name = "image"
    if isinstance(image, str | os.PathLike):
        name, image = os.fspath(image).rpartition("/")[2], read_file(image)
    pixels = decode(image) if isinstance(image, bytes) else np.asarray(image)
    if pixels.ndim == 2 and pixels.dtype.kind in "uif" and pixels.itemsize > 1 and pixels.size:
        pixels = to_8_bits(pixels)  # a sensor's raw frame
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise RoadsightError(f"expected (height, width, 3) uint8 pixels, and got {pixels.shape} {pixels.dtype}")
    return _Named(name, pixels)
