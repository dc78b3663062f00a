"""What models and their versions are called. Names become folders, so nothing else may pass for one."""

import re
from typing import NamedTuple, Self

from roadsight.errors import RoadsightError

DEFAULT_NAME = "default"
LIVE = "live"  # the alias that a bare name means

_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,62}")  # lower case, since some file systems ignore case
_NUMBER = re.compile(r"[0-9]{1,9}")


def is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None


def check_name(name: str, of: str = "a model") -> str:
    """Return `name` if it is valid. `of` says in the error what it was to name."""
    if not is_name(name):
        raise RoadsightError(
            f"{name[:80]!r} cannot name {of}: use up to 63 lower-case letters, digits and . _ -, "
            "starting with a letter or a digit"
        )
    return name


def check_alias(alias: str) -> str:
    """Return `alias` if it is a valid name that cannot be taken for a version."""
    if not check_name(alias, "an alias")[0].isalpha():
        raise RoadsightError(f"'{alias}' cannot name an alias: start with a letter, since numbers name versions")
    return alias


class Reference(NamedTuple):
    """`cars`, `cars@staging` or `cars@3`."""

    name: str
    target: str | int

    @classmethod
    def parse(cls, text: str) -> Self:
        name, at, target = text.partition("@")
        if not at:
            return cls(check_name(name), LIVE)
        return cls(check_name(name), int(target) if _NUMBER.fullmatch(target) else check_alias(target))
