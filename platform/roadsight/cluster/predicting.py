"""Predict on many images with Ray Data."""

import functools
import json
import uuid
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow
import ray
import ray.data

from data_connectors.errors import MissingFileError
from data_connectors.records import text
from data_connectors.storage import Store
from model_defs.user_blocks import BlockFile
from roadsight.cluster.listing import listing, unseen
from roadsight.cluster.session import capacity, session
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.inference.card import StoredModel
from roadsight.inference.prediction import Filters, Prediction, Unreadable
from roadsight.reports.predicting import predict_files

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor

MAX_IMAGES_PER_TASK, MIN_TASKS_PER_WORKER = 256, 4


class PredictTask(NamedTuple):
    model: StoredModel
    blocks: BlockFile
    options: Mapping[str, Any]  # of `Predictor.load`
    source: Store
    filters: Filters
    pictures: Store | None


def predict_on_ray(
    job: PredictTask, keys: Sequence[str], workers: int | None, address: str | None
) -> Generator[Prediction | Unreadable]:
    """In the order of `keys`. Each worker has one GPU, or one core if the cluster has no GPU."""
    with session(address), _marked(job.pictures) as mark:
        in_openvino = job.options["backend"] == "openvino" or (job.options["backend"] == "auto" and job.model.exported)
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
            for result in map(json.loads, batch["result"].to_pylist()):
                if isinstance(result, str):
                    raise RoadsightError(result)
                yield Unreadable(*result) if isinstance(result, list) else result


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
        from roadsight.inference.predictor import Predictor

        return Predictor.load(self._job.model, self._job.blocks, **self._job.options)

    def __call__(self, batch: Any) -> Any:
        """Results as JSON. An error travels as its text: raised, it would reach the user inside Ray's tracebacks."""
        job, keys = self._job, [text(key) for key in batch["key"].to_pylist()]
        results: list[object]
        try:
            if job.pictures and not job.pictures.exists(self._mark):
                raise unseen(job.pictures, "it has another folder there, or none")
            results = list(predict_files(self._predictor, job.source, keys, job.filters, job.pictures))
        except MissingFileError as error:
            results = [str(unseen(job.source, str(error)))]
        except USER_ERRORS as error:
            results = [str(error)]
        return pyarrow.table({"result": list(map(json.dumps, results))})
