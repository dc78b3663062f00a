import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch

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
from roadsight.inference.detections import Detections
from roadsight.inference.hardware import default_device, keep_freed_memory
from roadsight.inference.prediction import DEFAULT_IOU, DEFAULT_MIN_SCORE, Backend, Filters, Prediction
from roadsight.inference.preprocessing import Input, pyramid
from roadsight.inference.scales import Scales, merged
from roadsight.inference.suppression import best_in_frame, demote_twins, people_among, suppress
from roadsight.inference.tiling import search_in_tiles

Image = Address | bytes | Pixels

MAX_BATCH, _PIXELS_PER_BATCH = 32, 32 * 640 * 640
_SCORE_DIGITS = 5
_NO_NAME = "image"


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
        """Detect objects in one image.

        Args:
            image: A file's path, a file's bytes, (height, width, 3) RGB bytes, or a raw (height, width) frame.
            min_score: Detections below this are left out. The default was chosen on val.
            name: The result's `image`. By default the file's name.
            iou: Of two boxes of a class that overlap by more, the weaker goes.
            classes: The names of the classes to keep.

        Returns:
            A dict of `image`, `width`, `height` and `detections`, each with a `label`, a `score` and a `box`.
        """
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
        """Yield a prediction for each of `images`, in order, faster than `predict`. The other arguments are its own."""
        return map(Detections.to_dict, self.detect_many(images, Filters(min_score, iou, classes)))

    def predict_batch(self, images: Sequence[Image], filters: Sequence[Filters]) -> list[Prediction]:
        """A prediction for each of some images of any sizes, each with its own filters."""
        requests = zip(images, filters, strict=True)
        found = [self._detect_one(next(requests))] if len(images) == 1 else self._stream(requests)
        return [detections.to_dict() for detections in found]

    def detect(
        self,
        frames: Sequence[Pixels],
        min_score: float | None = None,
        *,
        iou: float | None = None,
        classes: Collection[str] | None = None,
    ) -> list[Detections]:
        """Detect in some frames of one size, as one batch. Each frame's objects come from the best down."""
        images = [_Named(_NO_NAME, frame) for frame in frames]
        return self._detect(images, Filters(min_score, iou, classes), in_stream=False)

    def detect_many(self, images: Iterable[Image], filters: Filters) -> Iterator[Detections]:
        """Do what `predict_many` does, and give arrays in the place of dicts."""
        return self._stream((image, filters) for image in images)

    def _stream(self, requests: Iterable[tuple[Image, Filters]]) -> Iterator[Detections]:
        """A GPU takes batches. On a CPU each image runs alone, so that no result depends on the others."""
        if self.device.type == "cuda":
            return self._in_batches(requests)
        if self.network.streams == 1:
            return map(self._detect_one, requests)
        # One thread more than streams, so that none waits while an image is decoded.
        return map_ahead(partial(self._detect_one, in_stream=True), requests, self.network.streams + 1)

    def _detect_one(self, request: tuple[Image, Filters], in_stream: bool = False) -> Detections:
        image, filters = request
        return self._detect([_read(image)], filters, in_stream)[0]

    def _in_batches(self, requests: Iterable[tuple[Image, Filters]]) -> Iterator[Detections]:
        read = ((_read(image), filters) for image, filters in requests)
        for ((height, width, _), filters), alike in itertools.groupby(read, lambda one: (one[0].pixels.shape, one[1])):
            area = height * width * max(Scales(self.detector, self.tiles).for_frame(width, height)[0].scale, 1) ** 2
            size = int(np.clip(_PIXELS_PER_BATCH // area, 1, MAX_BATCH))
            while batch := [image for image, _ in itertools.islice(alike, size)]:
                yield from self._detect(batch, filters, in_stream=False)

    @torch.inference_mode()
    def _detect(self, images: Sequence[_Named], filters: Filters, in_stream: bool) -> list[Detections]:
        filters.check(self.classes)
        frames = [image.pixels for image in images]
        height, width, _ = frames[0].shape
        min_score = self.min_score if filters.min_score is None else filters.min_score
        iou = DEFAULT_IOU if filters.iou is None else filters.iou
        search = partial(self.network.candidates, min_score=max(min_score - 10**-_SCORE_DIGITS, 0), in_stream=in_stream)
        scales, size = Scales(self.detector, self.tiles), (width, height)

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
        found_in_each = []
        for place, image in enumerate(images):
            own = rows[rows[:, 6] == place]
            found_in_each.append(Detections.from_rows(own, self.classes, image=image.name, width=width, height=height))
        return found_in_each


def _read(image: Image) -> _Named:
    name = _NO_NAME
    if isinstance(image, str | os.PathLike):
        name, image = os.fspath(image).rpartition("/")[2], read_file(image)
    pixels = decode(image) if isinstance(image, bytes) else np.asarray(image)
    if pixels.ndim == 2 and pixels.dtype.kind in "uif" and pixels.itemsize > 1 and pixels.size:
        pixels = to_8_bits(pixels)  # a sensor's raw frame
    if pixels.dtype != np.uint8 or pixels.shape[2:] != (3,) or not pixels.size:
        raise RoadsightError(f"expected (height, width, 3) uint8 pixels, and got {pixels.shape} {pixels.dtype}")
    return _Named(name, pixels)
