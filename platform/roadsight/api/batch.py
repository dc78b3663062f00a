"""Predict on files, and write the results."""

from __future__ import annotations

import itertools
import logging
import math
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from data_connectors.errors import ImageError
from data_connectors.storage import Address
from roadsight.api import destinations
from roadsight.api.inputs import read_blocks
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Backend, Filters, Prediction, Unreadable
from roadsight.inference.shipped import model_store

if TYPE_CHECKING:
    from data_connectors.video_writer import VideoWriter
    from roadsight.inference.predictor import Predictor

MIN_IMAGES_FOR_RAY = 10_000

_log = logging.getLogger(__name__)

OnProgress = Callable[[int, int, float], None]  # images done, images in all, and images a second


class Summary(NamedTuple):
    images: int
    detections: int
    unreadable: list[str]  # each with its cause
    out: str | None
    annotated: str | None


def predict(
    model: Address,
    source: Address,
    *,
    out: Address | None = None,
    annotated: Address | None = None,
    min_score: float | None = None,
    iou: float | None = None,
    classes: Collection[str] | None = None,
    every: int = 1,
    coco_ids: Address | None = None,
    backend: Backend = "auto",
    tiles: bool | None = None,
    image_size: int | None = None,
    num_workers: int | None = None,
    address: str | None = None,
    blocks: Address | None = None,
    on_progress: OnProgress = lambda done, total, rate: None,
) -> Summary:
    """Detect in an image, a video, or a folder or S3 prefix of images. The options are those of `roadsight predict`."""
    from data_connectors.video import DecoderProcess, VideoReader, is_video
    from roadsight.inference.card import read_model
    from roadsight.inference.sources import list_source
    from roadsight.reports.predicting import predict_files, predict_video
    from roadsight.reports.prediction_files import CocoResults, Encoder, json_lines

    if not (out or annotated):
        raise RoadsightError("say where the results go, with --out, --annotated or both")
    from_video, to_coco = is_video(os.fspath(source)), destinations.is_coco(out)
    if from_video and (num_workers or address or coco_ids):
        raise RoadsightError("--num-workers, --address and --coco-ids are for images; see `roadsight data frames`")
    if every < 1 or (every > 1 and not from_video):
        raise RoadsightError("--every takes every Nth frame of a video")
    if coco_ids and not to_coco:
        raise RoadsightError("--coco-ids is for COCO results, which go to --out FILE.json")
    store, keys = list_source(source)
    decoder = DecoderProcess() if from_video else None  # it starts while the model is read

    stored, filters, own_blocks = read_model(model_store(model)), Filters(min_score, iou, classes), read_blocks(blocks)
    filters.check(stored.card.detector.classes)
    if backend == "auto" and len(keys) == 1 and not (from_video or stored.exported):
        backend = "torch"  # a conversion takes far longer than one image
    options: dict[str, Any] = {"backend": backend, "tiles": tiles, "image_size": image_size}
    encode: Encoder = CocoResults(stored.card.detector.classes, keys, coco_ids) if to_coco else json_lines
    results_file = destinations.results_file(out) if out else None
    video_file = destinations.video_file(annotated) if annotated and from_video else None
    pictures = destinations.pictures_folder(annotated) if annotated and not from_video else None

    def open_predictor() -> Predictor:
        from roadsight.inference.predictor import Predictor

        return Predictor.load(stored, own_blocks, **options)

    with ExitStack() as stack:
        total = len(keys)
        if decoder:
            stack.callback(decoder.close)
            try:
                video = VideoReader(stack.enter_context(store.on_disk(keys[0])), decoder)
            except ImageError as error:
                raise RoadsightError(f"{store.locate(keys[0])}: {error}") from error
            total = math.ceil(video.claimed_frames / every)
            writer = stack.enter_context(_video_writer(video_file, video.rate / every)) if video_file else None
            results = predict_video(open_predictor(), keys[0], video.frames(every), filters, writer)
        elif num_workers or address or len(keys) >= MIN_IMAGES_FOR_RAY:
            from roadsight.cluster.predicting import PredictTask, predict_on_ray

            _log.info("Predicting on %d images with Ray Data", len(keys))
            job = PredictTask(stored, own_blocks, options, store, filters, pictures)
            results = stack.enter_context(closing(predict_on_ray(job, keys, num_workers, address)))
        else:
            results = predict_files(open_predictor(), store, keys, filters, pictures)
        tally = _Tally(total, on_progress)
        predictions = tally.counted(results)
        if first := next(predictions, None):  # with none, an earlier file of results is worth more than an empty one
            _write(encode(itertools.chain([first], predictions)), results_file)

    written = (place.address if place else None for place in (results_file, video_file or pictures))
    return Summary(tally.images, tally.detections, tally.unreadable, *written)


def _write(texts: Iterable[str], file: destinations.File | None) -> None:
    with file.drafted() if file else nullcontext(Path(os.devnull)) as draft, draft.open("w") as stream:
        stream.writelines(texts)


@contextmanager
def _video_writer(file: destinations.File, rate: float) -> Iterator[VideoWriter]:
    """The file appears once it is whole, and not at all if there is no frame."""
    from data_connectors.video_writer import VideoWriter

    with file.drafted() as draft:
        with draft.open("wb") as stream:
            writer = VideoWriter(stream, rate)
            yield writer
            writer.finish()
        if not draft.stat().st_size:
            draft.unlink()


class _Tally:
    def __init__(self, total: int, on_progress: OnProgress) -> None:
        self._total, self._on_progress = total, on_progress
        self.images = self.detections = 0
        self.unreadable: list[str] = []

    def counted(self, results: Iterable[Prediction | Unreadable]) -> Iterator[Prediction]:
        started = time.monotonic()
        for result in results:
            if isinstance(result, Unreadable):
                self.unreadable.append(": ".join(result))
                continue
            self.images += 1
            self.detections += len(result["detections"])
            if self.images < self._total:  # a video's is an estimate
                self._on_progress(self.images, self._total, self.images / (time.monotonic() - started))
            yield result
        if self.images:
            self._on_progress(self.images, self.images, self.images / (time.monotonic() - started))
