"""Where results go.

A sink is a context manager that gives a function, which is called with each result. A sink's file appears when
the block ends without an error.
"""

import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager

from data_connectors.images import Pixels, encode_jpeg
from data_connectors.storage import Store
from data_connectors.video_writer import VideoWriter
from roadsight.inference.prediction_files import write_detections
from roadsight.pipeline.coco_results import CocoResults
from roadsight.pipeline.destinations import File
from roadsight.pipeline.detecting import Result
from roadsight.reports.drawing import annotate

Add = Callable[[Result], None]
Sink = AbstractContextManager[Add]


def drain(results: Iterator[Result], sinks: Sequence[Sink]) -> None:
    """Give each result to every sink. With no result no sink is opened, so no earlier file is replaced."""
    if (first := next(results, None)) is None:
        return
    with ExitStack() as stack:
        opened = [stack.enter_context(sink) for sink in sinks]
        for result in itertools.chain([first], results):
            for add in opened:
                add(result)


@contextmanager
def json_lines_sink(file: File) -> Iterator[Add]:
    """Write a prediction file."""
    with file.drafted() as draft, draft.open("w") as stream:
        yield lambda result: write_detections(result.detections, stream)


@contextmanager
def coco_sink(file: File, coco: CocoResults) -> Iterator[Add]:
    """Write COCO results, with the ids that `coco` gives."""
    separators = itertools.chain(["\n"], itertools.repeat(",\n"))

    def add(result: Result) -> None:
        for row in coco.rows(result.detections):
            stream.write(next(separators) + json.dumps(row))

    with file.drafted() as draft, draft.open("w") as stream:
        stream.write("[")
        yield add
        stream.write("\n]\n")


@contextmanager
def pictures_sink(folder: Store) -> Iterator[Add]:
    """Write each image as a JPEG with its boxes drawn on, as soon as it comes."""

    def add(result: Result) -> None:
        name = result.detections.image
        folder.write(name if name.lower().endswith((".jpg", ".jpeg")) else f"{name}.jpg", encode_jpeg(_drawn(result)))

    yield add


@contextmanager
def video_sink(file: File, rate: float) -> Iterator[Add]:
    """Write the frames as a video with their boxes drawn on. `rate` says how long the last one lasts."""

    def add(result: Result) -> None:
        assert result.detections.seconds is not None
        writer.add(_drawn(result), result.detections.seconds)

    with file.drafted() as draft, draft.open("wb") as stream:
        writer = VideoWriter(stream, rate)
        yield add
        writer.finish()


def _drawn(result: Result) -> Pixels:
    assert result.pixels is not None
    return annotate(result.pixels, result.detections)


class Tally:
    """A sink that counts results, and calls `on_progress` with the images done, those in all, and images a second."""

    def __init__(self, total: int, on_progress: Callable[[int, int, float], None]) -> None:
        self.images = self.detections = 0
        self._total, self._on_progress = total, on_progress
        self._started = time.monotonic()

    @contextmanager
    def sink(self) -> Iterator[Add]:
        yield self._add
        self._report(self.images)

    def _add(self, result: Result) -> None:
        self.images += 1
        self.detections += len(result.detections)
        if self.images < self._total:  # a video's total is an estimate
            self._report(self._total)

    def _report(self, total: int) -> None:
        self._on_progress(self.images, total, self.images / (time.monotonic() - self._started))
