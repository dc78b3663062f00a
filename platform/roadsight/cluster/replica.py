"""One process of the pool that detects. Each holds every model, so that any of them can take any request."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from ray import serve

from model_defs.user_blocks import BlockFile
from roadsight.cluster.internals import keep_replica_on_its_node_address
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import Filters
from roadsight.registry.catalog import Registry
from roadsight.serving.messages import Answer, DetectRequest, ErrorResponse, ServedModel
from roadsight.serving.settings import ServeSettings

if TYPE_CHECKING:
    from roadsight.inference.card import StoredModel
    from roadsight.inference.predictor import Predictor
    from roadsight.serving.batches import Task

_LARGEST_BATCH = 8


class Detector:
    async def __init__(self, settings: ServeSettings, blocks: BlockFile) -> None:  # type: ignore[misc]
        from roadsight.serving.model_cache import ModelCache  # only replicas need torch

        keep_replica_on_its_node_address()
        self._settings, self._blocks = settings, blocks
        self._model_cache = ModelCache(Registry(settings.registry), self._load, settings.max_models)
        await self._model_cache.catch_up()
        self._follower = asyncio.create_task(self._model_cache.follow())

    async def check_health(self) -> None:
        if self._follower.done():  # Serve replaces a replica whose check raises
            self._follower.result()

    async def models(self) -> list[ServedModel]:
        return self._model_cache.describe()

    async def detect(self, job: DetectRequest) -> Answer | ErrorResponse:
        from roadsight.serving.batches import Task

        if isinstance(model := await self._model_cache.get(job.model), ErrorResponse):
            return model
        try:
            job.filters.check(model.predictor.classes)
        except RoadsightError as error:
            return ErrorResponse(422, str(error))
        return await self._answer(Task(job, model))

    # A batch is whatever arrived while the last ones ran. Of two at once, one decodes while the other infers.
    @serve.batch(max_batch_size=_LARGEST_BATCH, batch_wait_timeout_s=0, max_concurrent_batches=2)
    async def _answer(self, tasks: list[Task]) -> list[Answer | ErrorResponse]:
        from roadsight.serving.batches import answer_all

        return await asyncio.to_thread(answer_all, tasks)

    def _load(self, stored: StoredModel) -> Predictor:
        import numpy as np

        from roadsight.inference.predictor import Predictor

        predictor = Predictor.load(stored, self._blocks, backend=self._settings.backend, threads=self._settings.cpus)
        side = stored.card.detector.context
        for count in (1, 2):  # so that no caller waits for the network to be compiled, for one image or for a batch
            predictor.predict_batch([np.zeros((side, side, 3), np.uint8)] * count, [Filters()] * count)
        return predictor
