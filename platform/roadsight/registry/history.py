"""A named model is a list of changes. Replaying them gives its versions and aliases."""

from datetime import datetime
from typing import Literal, Self

from pydantic import Field

from roadsight.documents import Frozen, Stored
from roadsight.errors import RoadsightError
from roadsight.inference.card import DataOrigin, Validation


class Version(Frozen):
    number: int
    folder: str = Field(pattern=r"^[0-9a-f]{32}$")
    card_sha256: str  # a card holds the digests of its model's other files
    created: datetime
    source: str  # the address that it was promoted from
    architecture: str
    classes: tuple[str, ...]
    scores: Validation | None
    run: str | None
    data: DataOrigin | None


class Change(Stored):
    FILE = "change.json"

    id: str  # tells a writer whether the stored change is its own
    time: datetime
    action: Literal["promote", "rollback"]
    alias: str
    number: int  # of the version that the alias now points at
    added: Version | None = None


class RegisteredModel(Frozen):
    name: str
    versions: tuple[Version, ...] = ()  # the oldest first
    trails: dict[str, tuple[int, ...]] = Field(default_factory=dict)  # each alias's versions, the present one last
    changes: int = 0

    @property
    def aliases(self) -> dict[str, int]:
        return {alias: trail[-1] for alias, trail in self.trails.items()}

    def version(self, target: str | int) -> Version:
        """By its number, or by an alias."""
        number = target if isinstance(target, int) else self.aliases.get(target)
        if number is None:
            raise RoadsightError(f"'{self.name}' has no alias '{target}'; it has: {', '.join(self.trails)}")
        if not 1 <= number <= len(self.versions):
            raise RoadsightError(f"'{self.name}' has no version {number}; its last is {len(self.versions)}")
        return self.versions[number - 1]

    def after(self, changes: list[Change]) -> Self:
        trails = {alias: list(trail) for alias, trail in self.trails.items()}
        for change in changes:
            trail = trails.setdefault(change.alias, [])
            if change.action == "rollback":
                trail.pop()
            else:
                trail.append(change.number)
        return type(self)(
            name=self.name,
            versions=(*self.versions, *(change.added for change in changes if change.added)),
            trails={alias: tuple(trail) for alias, trail in trails.items()},
            changes=self.changes + len(changes),
        )


class Release(Frozen):
    """Where an alias points after a promotion or a rollback."""

    name: str
    alias: str
    version: Version
    previous: int | None  # the version that it pointed at before
    model: str  # the address of the version's MODEL folder
