"""The stage between a source and its sinks."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from data_connectors.images import Pixels
from roadsight.inference.detections import Detections
from roadsight.inference.prediction import Filters
from roadsight.pipeline.sources import Picture

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor


class Result(NamedTuple):
    """What a sink gets for each picture."""

    detections: Detections
    pixels: Pixels | None = None  # None where the picture was decoded elsewhere, as on a Ray worker


def detect(predictor: Predictor, pictures: Iterable[Picture], filters: Filters) -> Generator[Result]:
    """Yield a result for each picture, in order. The predictor takes a few pictures ahead."""
    waiting: deque[Picture] = deque()  # itertools.tee would hold on to dozens of frames

    def taken() -> Iterator[Pixels]:
        for picture in pictures:
            waiting.append(picture)
            yield picture.pixels

    for detections in predictor.detect_many(taken(), filters):
        picture = waiting.popleft()
        placed = replace(detections, image=picture.name, frame=picture.frame, seconds=picture.seconds)
        yield Result(placed, picture.pixels)
