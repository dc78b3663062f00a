"""Run a predictor over image files or a video, drawing the results where asked."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from data_connectors.errors import ImageError
from data_connectors.images import Pixels, encode_jpeg
from data_connectors.storage import Store
from data_connectors.video import Frame
from data_connectors.video_writer import VideoWriter
from roadsight.inference.prediction import Filters, FramePrediction, Prediction, Unreadable
from roadsight.inference.sources import read_images
from roadsight.reports.drawing import annotate

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor


def predict_files(
    predictor: "Predictor", store: Store, keys: Sequence[str], filters: Filters, pictures: Store | None
) -> Iterator[Prediction | Unreadable]:
    """The predictions in the order of `keys`, and then the files that have none."""
    unreadable = []

    def readable() -> Iterator[tuple[str, Pixels]]:
        for key, pixels in read_images(store, keys):
            if isinstance(pixels, ImageError):
                unreadable.append(Unreadable(key, str(pixels)))
            else:
                yield key, pixels

    for key, pixels, prediction in _alongside(predictor, readable(), filters):
        prediction["image"] = key
        if pictures:
            name = key if key.lower().endswith((".jpg", ".jpeg")) else f"{key}.jpg"
            pictures.write(name, encode_jpeg(annotate(pixels, prediction, predictor.classes)))
        yield prediction
    yield from unreadable


def predict_video(
    predictor: "Predictor", name: str, frames: Iterable[Frame], filters: Filters, writer: VideoWriter | None
) -> Iterator[Prediction | Unreadable]:
    """A damaged video gives the frames that can be decoded, and then its fault."""
    unreadable = []

    def readable() -> Iterator[tuple[Frame, Pixels]]:
        try:
            for frame in frames:
                yield frame, frame.pixels
        except ImageError as error:
            unreadable.append(Unreadable(name, str(error)))

    for frame, pixels, prediction in _alongside(predictor, readable(), filters):
        prediction["image"] = name
        if writer:
            writer.add(annotate(pixels, prediction, predictor.classes), frame.seconds)
        yield FramePrediction(**prediction, frame=frame.number, seconds=round(frame.seconds, 3))
    yield from unreadable


def _alongside[T](
    predictor: "Predictor", items: Iterable[tuple[T, Pixels]], filters: Filters
) -> Iterator[tuple[T, Pixels, Prediction]]:
    waiting: deque[tuple[T, Pixels]] = deque()  # itertools.tee would hold on to dozens of frames

    def taken() -> Iterator[Pixels]:
        for item in items:
            waiting.append(item)
            yield item[1]

    for prediction in predictor.predict_many(taken(), **filters._asdict()):
        yield *waiting.popleft(), prediction
