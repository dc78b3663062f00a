"""The registry's files, none of which is ever replaced:

log/NAME/000001/change.json     a writer claims the next number, and tries again if another was first
models/NAME/FOLDER/             a version's MODEL, complete before any change names it
"""

import hashlib
import os
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from data_connectors.errors import MissingFileError
from data_connectors.storage import Address, Store, open_store
from roadsight.errors import RoadsightError
from roadsight.inference.card import ModelCard, StoredModel, read_model
from roadsight.registry.history import Change, RegisteredModel, Release, Version
from roadsight.registry.names import LIVE, Reference, check_alias, check_name, is_name

ADDRESS_VARIABLE, _DEFAULT_ADDRESS = "ROADSIGHT_REGISTRY", "registry"


class _Replayed(NamedTuple):
    log: dict[int, str]  # the stamp of each change's file, by its place
    model: RegisteredModel


class Registry:
    def __init__(self, address: Address | None = None) -> None:
        self.store = open_store(address or os.environ.get(ADDRESS_VARIABLE) or _DEFAULT_ADDRESS)
        self._known: dict[str, _Replayed] = {}  # so that each change is read once

    def models(self) -> list[RegisteredModel]:
        return [self._caught_up(name, log) for name, log in sorted(self._logs().items())]

    def model(self, name: str) -> RegisteredModel:
        if not (model := self._current(name)).versions:
            names = ", ".join(sorted(self._logs())) or "no models"
            raise RoadsightError(f"no model is called '{name}'; the registry at {self.store.address} has: {names}")
        return model

    def live(self, name: str) -> Version | None:
        model = self._current(name)
        return model.version(LIVE) if LIVE in model.aliases else None

    def folder(self, name: str, version: Version) -> Store:
        return self.store.child(f"models/{check_name(name)}/{version.folder}")

    def read(self, name: str, version: Version) -> StoredModel:
        folder = self.folder(name, version)
        stored = read_model(folder)
        if _digest(folder.read(ModelCard.FILE)) != version.card_sha256:
            raise RoadsightError(f"{folder.address} has been changed since it became version {version.number}")
        return stored

    def promote(self, source: Store, name: str, alias: str = LIVE) -> Release:
        """Point `alias` at a copy of the model. One that the name already holds keeps its version."""
        check_alias(alias)
        stored = read_model(source)
        if copy := _twin(self._current(name), _digest(stored.card.encode())):
            self._restore(name, copy, stored)
        else:
            copy = self._copy(stored, source.address, name)

        def version_in(model: RegisteredModel) -> Version:
            return _twin(model, copy.card_sha256) or copy.model_copy(update={"number": len(model.versions) + 1})

        return self._move(name, alias, "promote", version_in)

    def set_alias(self, reference: Reference, alias: str = LIVE) -> Release:
        version = self.model(reference.name).version(reference.target)
        self.read(reference.name, version)  # names the cause if no server could load it
        return self._move(reference.name, check_alias(alias), "promote", lambda _: version)

    def rollback(self, name: str, alias: str = LIVE) -> Release:
        """Undo the alias's last move. Another rollback undoes the move before that."""

        def earlier(model: RegisteredModel) -> Version:
            if len(trail := model.trails[alias]) < 2:
                raise RoadsightError(f"{name}@{alias} is at version {trail[0]}, and had none before it")
            return model.version(trail[-2])

        self.model(name).version(check_alias(alias))
        return self._move(name, alias, "rollback", earlier)

    def _move(
        self,
        name: str,
        alias: str,
        action: Literal["promote", "rollback"],
        choose: Callable[[RegisteredModel], Version],
    ) -> Release:
        model = self._current(name)
        while True:
            version, previous = choose(model), model.aliases.get(alias)
            address = self.folder(name, version).address
            release = Release(name=name, alias=alias, version=version, previous=previous, model=address)
            if version.number == previous:
                return release
            change = Change(
                id=uuid.uuid4().hex,
                time=datetime.now(UTC),
                action=action,
                alias=alias,
                number=version.number,
                added=version if version.number > len(model.versions) else None,
            )
            slot = self._slot(name, model.changes + 1)
            slot.create(Change.FILE, change.encode())
            if (winner := Change.load(slot)).id == change.id:
                return release
            model = model.after([winner])

    def _restore(self, name: str, version: Version, stored: StoredModel) -> None:
        """Copy a version again if its files have been lost or damaged."""
        try:
            self.read(name, version)
        except (MissingFileError, RoadsightError):
            stored.save(self.folder(name, version))

    def _copy(self, stored: StoredModel, source: str, name: str) -> Version:
        folder, card = uuid.uuid4().hex, stored.card
        stored.save(self.store.child(f"models/{name}/{folder}"))
        return Version(
            number=0,
            folder=folder,
            card_sha256=_digest(card.encode()),
            created=datetime.now(UTC),
            source=source,
            architecture=card.detector.name,
            classes=card.detector.classes,
            scores=card.validation,
            run=card.lineage.run if card.lineage else None,
            data=card.lineage.data if card.lineage else None,
        )

    def _slot(self, name: str, place: int) -> Store:
        return self.store.child(f"log/{name}/{place:06}")

    def _logs(self) -> dict[str, dict[int, str]]:
        try:
            stamps = self.store.child("log").stamps()
        except MissingFileError:
            return {}
        logs: dict[str, dict[int, str]] = {}
        for key, stamp in stamps.items():
            match key.split("/"):
                case [name, place, Change.FILE] if is_name(name) and place.isdecimal():
                    logs.setdefault(name, {})[int(place)] = stamp
        return logs

    def _current(self, name: str) -> RegisteredModel:
        return self._caught_up(check_name(name), self._logs().get(name, {}))

    def _caught_up(self, name: str, log: dict[int, str]) -> RegisteredModel:
        known = self._known.get(name)
        # A registry that was made afresh, or restored from a backup, has other files under the same numbers.
        model = known.model if known and known.log.items() <= log.items() else RegisteredModel(name=name)
        if places := range(model.changes + 1, max(log, default=0) + 1):
            model = model.after(self.store.map(lambda place: Change.load(self._slot(name, place)), places))
        self._known[name] = _Replayed(log, model)
        return model


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _twin(model: RegisteredModel, card_sha256: str) -> Version | None:
    return next((version for version in model.versions if version.card_sha256 == card_sha256), None)
