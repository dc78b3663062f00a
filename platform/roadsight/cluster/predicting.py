"""Predict on many images with Ray Data."""

import functools
import json
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow
import ray
import ray.data

from data_connectors.errors import MissingFileError
from data_connectors.records import text
from data_connectors.storage import Store
from roadsight.cluster.listing import listing, unseen
from roadsight.cluster.session import capacity, session
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.inference.detections import Detections
from roadsight.inference.model import Model
from roadsight.inference.prediction import Filters
from roadsight.pipeline.detecting import Result, detect
from roadsight.pipeline.sinks import Sink, drain, pictures_sink
from roadsight.pipeline.sources import ImageSource

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor

MAX_IMAGES_PER_TASK, MIN_TASKS_PER_WORKER = 256, 4


class PredictTask(NamedTuple):
    model: Model
    options: Mapping[str, Any]  # of `Predictor.load`
    source: Store
    filters: Filters
    pictures: Store | None


def predict_on_ray(
    job: PredictTask, source: ImageSource, workers: int | None, address: str | None
) -> Generator[Result]:
    """Yield the source's results without pixels. A worker has one GPU, or one core if the cluster has none."""
    keys, classes = source.keys, job.model.card.detector.classes
    with session(address), _marked(job.pictures) as mark:
        backend = job.options["backend"]
        in_openvino = backend == "openvino" or (backend == "auto" and job.model.stored.exported)
        resource = "GPU" if capacity("GPU") and not in_openvino else "CPU"
        most = int(capacity(resource))
        if (workers or 1) > most:
            raise RoadsightError(f"{workers or 1} workers need as many {resource}s, and the cluster has {most}")
        workers = min(workers or most, len(keys))
        images = listing(keys, tasks=max(len(keys) // MAX_IMAGES_PER_TASK, MIN_TASKS_PER_WORKER * workers))
        images.context.execution_options.preserve_order = True
        results: Any = images.map_batches(
            _Worker,
            fn_constructor_args=([ray.put(job)], mark),  # in a list, it stays a reference
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=1,
            num_gpus=int(resource == "GPU"),
        )
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            for answer in map(json.loads, batch["answer"].to_pylist()):
                if "error" in answer:
                    raise RoadsightError(answer["error"])
                source.unreadable += answer["unreadable"]
                for prediction in answer["predictions"]:
                    yield Result(Detections.from_dict(prediction, classes))


@contextmanager
def _marked(pictures: Store | None) -> Iterator[str]:
    """A file by which a worker knows that it draws into our folder, and not into a namesake on its own disk."""
    mark = f".{uuid.uuid4().hex}.mark"
    with ExitStack() as stack:
        if pictures:
            pictures.write(mark, b"")
            stack.callback(pictures.delete, mark)
        yield mark


class _Worker:
    def __init__(self, jobs: list[Any], mark: str) -> None:
        self._job: PredictTask = ray.get(jobs[0])
        self._mark = mark

    @functools.cached_property
    def _predictor(self) -> Predictor:
        return self._job.model.predictor(**self._job.options)

    def __call__(self, batch: Any) -> Any:
        """Answer in JSON. An error travels as its text: raised, it would reach the user inside Ray's tracebacks."""
        try:
            answer = self._predict([text(key) for key in batch["key"].to_pylist()])
        except MissingFileError as error:
            answer = {"error": str(unseen(self._job.source, str(error)))}
        except USER_ERRORS as error:
            answer = {"error": str(error)}
        return pyarrow.table({"answer": [json.dumps(answer)]})

    def _predict(self, keys: Sequence[str]) -> dict[str, Any]:
        job = self._job
        if job.pictures and not job.pictures.exists(self._mark):
            raise unseen(job.pictures, "it has another folder there, or none")
        source = ImageSource(job.source, keys)
        predictions = []
        sinks: list[Sink] = [nullcontext(lambda result: predictions.append(result.detections.to_dict()))]
        if job.pictures:
            sinks.append(pictures_sink(job.pictures))
        drain(detect(self._predictor, source, job.filters), sinks)
        return {"predictions": predictions, "unreadable": source.unreadable}
