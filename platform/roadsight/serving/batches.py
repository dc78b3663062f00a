"""Answer several requests together, so that a fault in one stays with it."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from data_connectors.errors import ImageError
from data_connectors.images import Pixels, decode, encode_jpeg
from roadsight.inference.detections import Detections
from roadsight.inference.prediction import Prediction
from roadsight.reports.drawing import annotate
from roadsight.serving.messages import Answer, DetectRequest, ErrorResponse
from roadsight.serving.model_cache import Loaded

MAX_PIXELS_TOGETHER = 40_000_000

_log = logging.getLogger(__name__)


class Task(NamedTuple):
    job: DetectRequest
    model: Loaded


def answer_all(tasks: Sequence[Task]) -> list[Answer | ErrorResponse]:
    """Answer each task, in order. Those for one model run together."""
    groups: dict[str, list[int]] = {}
    for place, task in enumerate(tasks):
        groups.setdefault(task.model.version.folder, []).append(place)
    answers: dict[int, Answer | ErrorResponse] = {}
    for places in groups.values():
        answers.update(zip(places, _answer_one_model([tasks[place] for place in places]), strict=True))
    return [answers[place] for place in range(len(tasks))]


def _answer_one_model(tasks: Sequence[Task]) -> list[Answer | ErrorResponse]:
    if len(tasks) == 1 or sum(task.job.pixels for task in tasks) <= MAX_PIXELS_TOGETHER:
        try:
            return _answer_together(tasks)
        except Exception as error:
            if len(tasks) == 1:
                _log.exception("A detection failed")
                return [ErrorResponse(500, f"the detection failed with {type(error).__name__}; see the replica's log")]
    return [answer for task in tasks for answer in _answer_one_model([task])]


def _answer_together(tasks: Sequence[Task]) -> list[Answer | ErrorResponse]:
    answers: dict[int, Answer | ErrorResponse] = {}
    frames: dict[int, Pixels] = {}
    for place, task in enumerate(tasks):
        try:
            frames[place] = decode(task.job.content)
        except ImageError as error:
            answers[place] = ErrorResponse(400, str(error))
    model = tasks[0].model
    predictions = model.predictor.predict_batch(list(frames.values()), [tasks[place].job.filters for place in frames])
    for (place, frame), prediction in zip(frames.items(), predictions, strict=True):
        answers[place] = Answer(_render(tasks[place].job, frame, prediction), model.version.number, len(tasks))
    return [answers[place] for place in range(len(tasks))]


def _render(job: DetectRequest, frame: Pixels, prediction: Prediction) -> bytes:
    if job.annotate:
        return encode_jpeg(annotate(frame, Detections.from_dict(prediction)))
    return msgspec.json.encode({**prediction, "image": job.name})
