"""Predict on many images with Ray Data."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow
import ray
import ray.data

from data_connectors.records import text
from data_connectors.storage import Store
from model_defs.user_blocks import BlockFile
from roadsight.cluster.listing import listing, unseen
from roadsight.cluster.session import capacity, session
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.inference.card import StoredModel
from roadsight.inference.prediction import Filters, Prediction, Unreadable

_MOST_IMAGES_PER_TASK, _FEWEST_TASKS_PER_WORKER = 256, 4


class Job(NamedTuple):
    model: StoredModel
    blocks: BlockFile
    options: Mapping[str, Any]  # of `Predictor.load`
    source: Store
    filters: Filters
    pictures: Store | None


def predict_on_ray(
    job: Job, keys: Sequence[str], workers: int | None, address: str | None
) -> Iterator[Prediction | Unreadable]:
    """In the order of `keys`. Each worker has one GPU, or one core if the cluster has no GPU."""
    with session(address):
        resource = (
            "GPU" if capacity("GPU") and job.options["backend"] != "openvino" and not job.model.exported else "CPU"
        )
        most = int(capacity(resource))
        if (workers or 1) > most:
            raise RoadsightError(f"{workers or 1} workers need as many {resource}s, and the cluster has {most}")
        workers = min(workers or most, len(keys))
        tasks = max(len(keys) // _MOST_IMAGES_PER_TASK, _FEWEST_TASKS_PER_WORKER * workers)
        images = listing(keys, tasks)
        images.context.execution_options.preserve_order = True
        results: Any = images.map_batches(
            _Worker,
            fn_constructor_args=([ray.put(job)],),  # in a list, it stays a reference
            compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers, initial_size=workers),
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=1,
            num_gpus=int(resource == "GPU"),
        )
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            for result in map(json.loads, batch["result"].to_pylist()):
                if isinstance(result, str):
                    raise unseen(job.source, result)
                yield Unreadable(*result) if isinstance(result, list) else result


class _Worker:
    def __init__(self, jobs: list[Any]) -> None:
        from roadsight.inference.predictor import Predictor

        self._job = job = ray.get(jobs[0])
        self._predictor = Predictor.load(job.model, job.blocks, **job.options)

    def __call__(self, batch: Any) -> Any:
        """Results as JSON. An error travels as its text: raised, it would reach the user inside Ray's tracebacks."""
        from roadsight.reports.predicting import predict_files

        job, keys = self._job, [text(key) for key in batch["key"].to_pylist()]
        results: list[object]
        try:
            results = list(predict_files(self._predictor, job.source, keys, job.filters, job.pictures))
        except USER_ERRORS as error:
            results = [str(error)]
        return pyarrow.table({"result": list(map(json.dumps, results))})
