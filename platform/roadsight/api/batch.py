"""Predict on files, and write the results."""

from __future__ import annotations

import logging
from collections.abc import Callable, Generator
from contextlib import closing
from typing import TYPE_CHECKING, Any, NamedTuple

from data_connectors.storage import Address, Store
from roadsight.api.inputs import read_blocks
from roadsight.errors import RoadsightError
from roadsight.pipeline import destinations

if TYPE_CHECKING:
    from roadsight.inference.model import Model
    from roadsight.pipeline.detecting import Result
    from roadsight.pipeline.options import PredictOptions
    from roadsight.pipeline.sinks import Sink
    from roadsight.pipeline.sources import Source

MIN_IMAGES_FOR_RAY = 10_000

_log = logging.getLogger(__name__)

OnProgress = Callable[[int, int, float], None]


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
    on_progress: OnProgress = lambda done, total, rate: None,
    **options: Any,
) -> Summary:
    """Detect objects in images or a video, and write the results to files.

    Args:
        model: A model's folder, local or on S3, or "vehicles" for the shipped one.
        source: An image, a video, or a folder or S3 prefix of images.
        out: Gets a line of JSON for each image or frame, or COCO results if its name ends in .json.
        annotated: Gets the pictures with boxes drawn on: an empty folder, or for a video an .mp4 file.
        on_progress: Called with the images done, the images in all, and the images a second.
        **options: Any of the following.

    Keyword Args:
        min_score: Detections below this are left out. The default was chosen on val.
        iou: Of two boxes of a class that overlap by more, the weaker goes.
        classes: The names of the classes to keep.
        backend, tiles, image_size, blocks: As for `load`.
        every: Takes every Nth frame of a video.
        coco_ids: A COCO ground-truth file, whose image and category ids the COCO results take.
        num_workers: Runs on Ray Data, with this many workers.
        address: Runs on this Ray cluster: "HOST:PORT" or "auto".

    Returns:
        The counts, the files that could not be read, and where the results went.
    """
    from roadsight.documents import validate
    from roadsight.inference.model import open_model
    from roadsight.pipeline.options import PredictOptions
    from roadsight.pipeline.sinks import Tally, drain
    from roadsight.pipeline.sources import VideoSource, open_source

    if not (out or annotated):
        raise RoadsightError("say where the results go, with --out, --annotated or both")
    checked = validate(PredictOptions, options, "predict")
    checked.check(source, out)
    with closing(open_source(source, checked.every)) as pictures:
        opened = open_model(model, read_blocks(checked.blocks))
        checked.filters.check(opened.card.detector.classes)
        places = destinations.choose(out, annotated, isinstance(pictures, VideoSource))
        sinks = _sinks(places, pictures, opened, checked)
        total = pictures.total  # opens a video, and so refuses a bad one before the network is loaded
        with closing(_results(opened, pictures, checked, places.pictures)) as results:
            tally = Tally(total, on_progress)
            drain(results, [*sinks, tally.sink()])
    return Summary(tally.images, tally.detections, pictures.unreadable, *places.addresses())


def _sinks(places: destinations.Destinations, source: Source, model: Model, options: PredictOptions) -> list[Sink]:
    from roadsight.pipeline import sinks
    from roadsight.pipeline.coco_results import CocoResults
    from roadsight.pipeline.sources import ImageSource, VideoSource

    chosen: list[Sink] = []
    if places.video and isinstance(source, VideoSource):
        chosen.append(sinks.video_sink(places.video, source.rate))
    if places.pictures and not _uses_ray(source, options):  # Ray's workers draw their own
        chosen.append(sinks.pictures_sink(places.pictures))
    if places.results and destinations.is_coco(places.results.key):
        keys = source.keys if isinstance(source, ImageSource) else []
        coco = CocoResults(model.card.detector.classes, keys, options.coco_ids)
        chosen.append(sinks.coco_sink(places.results, coco))
    elif places.results:
        chosen.append(sinks.json_lines_sink(places.results))
    return chosen


def _results(model: Model, source: Source, options: PredictOptions, pictures: Store | None) -> Generator[Result]:
    from roadsight.pipeline.detecting import detect
    from roadsight.pipeline.sources import ImageSource

    loading = options.model_dump(include={"backend", "tiles", "image_size"})
    if isinstance(source, ImageSource):
        if options.backend == "auto" and source.total == 1 and not model.stored.exported:
            loading["backend"] = "torch"  # a conversion takes far longer than one image
        if _uses_ray(source, options):
            from roadsight.cluster.predicting import PredictTask, predict_on_ray

            _log.info("Predicting on %d images with Ray Data", source.total)
            task = PredictTask(model, loading, source.store, options.filters, pictures)
            return predict_on_ray(task, source, options.num_workers, options.address)
    return detect(model.predictor(**loading), source, options.filters)


def _uses_ray(images: Source, options: PredictOptions) -> bool:
    return bool(options.num_workers or options.address) or images.total >= MIN_IMAGES_FOR_RAY
