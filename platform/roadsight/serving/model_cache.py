"""The models in a replica's memory, kept in step with the registry."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.inference.card import StoredModel
from roadsight.inference.predictor import Predictor
from roadsight.registry.catalog import Registry
from roadsight.registry.history import RegisteredModel, Version
from roadsight.registry.names import LIVE, Reference
from roadsight.serving.messages import ErrorResponse, ServedModel

_POLL_SECONDS, _LISTING_PATIENCE, _SECONDS_BETWEEN_TRIES = 1, 2, 30

_log = logging.getLogger(__name__)


class Loaded(NamedTuple):
    version: Version
    predictor: Predictor


class _Fault(NamedTuple):
    cause: str
    next_try: float


class ModelCache:
    """An alias keeps answering with its old version until the new one is loaded. Use it from one event loop."""

    def __init__(self, registry: Registry, load: Callable[[StoredModel], Predictor], capacity: int) -> None:
        self._registry, self._load = registry, load
        self._catalog: dict[str, RegisteredModel] = {}
        self._loaded: dict[Reference, Loaded] = {}
        self._last_used: dict[Reference, float] = {}
        self._capacity = capacity
        self._faults: dict[str, _Fault] = {}  # by the version's folder
        self._listing: asyncio.Task[None] | None = None
        self._one_load = asyncio.Lock()

    async def get(self, reference: Reference) -> Loaded | ErrorResponse:
        if reference not in self._loaded:
            if isinstance(self._resolve(reference), ErrorResponse):  # it may have been promoted a moment ago
                with suppress(TimeoutError, *USER_ERRORS):
                    await asyncio.wait_for(self._list(), _LISTING_PATIENCE)
            if isinstance(version := self._resolve(reference), ErrorResponse):
                return version
            if fault := await self._install(reference, version):
                return ErrorResponse(503, fault)
        self._last_used[reference] = time.monotonic()
        return self._loaded[reference]

    async def catch_up(self) -> None:
        """Load what the aliases in use now point at and, while there is room, every live model."""
        await self._list()
        for reference in dict.fromkeys([*self._loaded, *(Reference(name, LIVE) for name in self._catalog)]):
            is_wanted = reference in self._loaded or len(self._loaded) < self._capacity
            if isinstance(version := self._resolve(reference), ErrorResponse):
                self._loaded.pop(reference, None)  # the registry was made afresh without it
            elif is_wanted:
                await self._install(reference, version)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.catch_up()
            except USER_ERRORS as error:
                _log.warning("The registry cannot be read, so the loaded models stay: %s", error)

    def describe(self) -> list[ServedModel]:
        return [self._describe(model) for model in self._catalog.values()]

    def _describe(self, model: RegisteredModel) -> ServedModel:
        failed = self._faults.get(model.version(LIVE).folder) if LIVE in model.aliases else None
        fault = failed.cause if failed else None
        if not (loaded := self._loaded.get(Reference(model.name, LIVE))):
            return ServedModel(name=model.name, aliases=model.aliases, fault=fault)
        return ServedModel(
            name=model.name,
            aliases=model.aliases,
            version=loaded.version.number,
            classes=loaded.predictor.classes,
            min_score=loaded.predictor.min_score,
            backend=loaded.predictor.backend,
            fault=fault,
        )

    def _resolve(self, reference: Reference) -> Version | ErrorResponse:
        if reference.name not in self._catalog:
            names = ", ".join(list(self._catalog)[:20]) or "none"
            return ErrorResponse(404, f"no model is called '{reference.name}'; this server has: {names}")
        try:
            return self._catalog[reference.name].version(reference.target)
        except RoadsightError as error:
            return ErrorResponse(404, str(error))

    async def _list(self) -> None:
        """Callers share one reading of the registry."""

        async def read() -> None:
            self._catalog = {model.name: model for model in await asyncio.to_thread(self._models)}

        if self._listing is None or self._listing.done():
            self._listing = asyncio.create_task(read())
        await asyncio.shield(self._listing)

    def _models(self) -> list[RegisteredModel]:
        models = self._registry.models()
        if self._loaded and not models:
            self._registry.store.versions()  # raises if the registry is gone, as opposed to empty
        return models

    async def _install(self, reference: Reference, version: Version) -> str | None:
        """Returns why nothing answers for the reference, if so."""
        loaded = await self._obtain(reference.name, version)
        fault = None if loaded else self._faults[version.folder].cause
        if not loaded and reference not in self._loaded:
            loaded = await self._load_earlier(reference)
        if loaded:
            self._put(reference, loaded)
        return None if reference in self._loaded else fault

    async def _load_earlier(self, reference: Reference) -> Loaded | None:
        """The alias's last version that loads, which is what replicas that started earlier still answer with."""
        model = self._catalog.get(reference.name)
        if model is None or isinstance(reference.target, int):
            return None
        for version in map(model.version, reversed(model.trails.get(reference.target, ())[:-1])):
            if loaded := await self._obtain(reference.name, version):
                return loaded
        return None

    async def _obtain(self, name: str, version: Version) -> Loaded | None:
        if loaded := self._holding(version):
            return loaded
        async with self._one_load:
            return self._holding(version) or await self._try_to_load(name, version)

    async def _try_to_load(self, name: str, version: Version) -> Loaded | None:
        if (fault := self._faults.get(version.folder)) and time.monotonic() < fault.next_try:
            return None
        try:
            predictor = await asyncio.to_thread(lambda: self._load(self._registry.read(name, version)))
        except Exception as error:  # one bad version must not stop the others
            cause = f"{name}@{version.number} cannot be loaded: {error}"
            _log.exception("%s", cause)
            self._faults[version.folder] = _Fault(cause, time.monotonic() + _SECONDS_BETWEEN_TRIES)
            return None
        self._faults.pop(version.folder, None)
        return Loaded(version, predictor)

    def _holding(self, version: Version) -> Loaded | None:
        return next((loaded for loaded in self._loaded.values() if loaded.version == version), None)

    def _put(self, reference: Reference, loaded: Loaded) -> None:
        if reference not in self._loaded and len(self._loaded) >= self._capacity:
            idlest = min(self._loaded, key=lambda other: self._last_used.get(other, 0))
            del self._loaded[idlest]
        self._loaded[reference] = loaded
