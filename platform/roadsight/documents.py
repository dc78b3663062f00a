"""Settings that users write, and versioned JSON that roadsight stores: both are pydantic models."""

import difflib
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self, get_args

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from data_connectors.storage import Address, Store, read_file
from roadsight.errors import RoadsightError

MAX_SETTINGS_BYTES = 1 << 20
MAX_SETTINGS_DEPTH, MAX_SETTINGS_VALUES = 50, 1_000_000


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Stored(Frozen):
    """A JSON file that later releases must still open. A change of layout raises `VERSION` and extends `migrate`."""

    # A field whose name has changed keeps its stored key as an alias.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    FILE: ClassVar[str]
    VERSION: ClassVar[int] = 1

    @property
    def format_version(self) -> int:
        return self.VERSION

    def encode(self) -> bytes:
        content = {"format_version": self.format_version, **self.model_dump(mode="json")}
        return json.dumps(content, indent=1, ensure_ascii=False).encode()

    def save(self, store: Store) -> None:
        store.write(self.FILE, self.encode())

    @classmethod
    def load(cls, store: Store, abridge: Callable[[Any], Any] = lambda content: content) -> Self:
        where = store.locate(cls.FILE)
        content = parse_json(store.read(cls.FILE), where)
        version = content.pop("format_version", None) if isinstance(content, dict) else None
        version = check_version(version, cls.VERSION, where)
        return validate(cls, abridge(cls.migrate(content, version)), where)

    @classmethod
    def migrate(cls, content: dict[str, Any], version: int) -> dict[str, Any]:
        """The `content` of a file of some `version`, in today's layout. A new field with a default needs nothing."""
        return content

    @classmethod
    def find(cls, store: Store) -> Self | None:
        return cls.load(store) if store.exists(cls.FILE) else None


def check_version(version: object, known: int, where: str) -> int:
    """Return a file's format version, and refuse one that is missing or later than `known`."""
    if not isinstance(version, int):
        raise RoadsightError(f"{where} was not written by roadsight: it has no format version")
    if version > known:
        raise RoadsightError(f"{where} has format version {version}, and this release reads {known}: upgrade roadsight")
    return version


def parse_json(content: bytes, where: object) -> Any:
    """Parse JSON. An error names the file as `where`."""
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise RoadsightError(f"{where}: not valid JSON: {error}") from error


class _SettingsLoader(yaml.SafeLoader):
    """Guesses less than YAML 1.1, for which 1:30 is 90, 010 is 8 and `no` is false.

    What is not plainly a number, a boolean or null stays text, and the setting's own type decides how it is read.
    A repeated key is refused, where plain YAML silently keeps the last.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"'{key.value}' is set twice", problem_mark=key.start_mark)
                seen.add(key.value)
                if key.value != "<<":
                    key.tag = self.DEFAULT_SCALAR_TAG  # a key is a name, even where it looks like a number
        return super().construct_mapping(node, deep)


for _kind, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"0|-?[1-9][0-9]*",
    "float": r"-?([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+][0-9]+)?",
    "merge": r"<<",
}.items():
    _SettingsLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_pattern})$"), None)


def read_settings(address: Address) -> dict[str, Any]:
    """Read a YAML file of settings."""
    return parse_settings(read_file(address), address)


def parse_settings(content: bytes, where: object) -> dict[str, Any]:
    """Parse YAML settings, within limits of size and depth. An error names the file as `where`."""
    if len(content) > MAX_SETTINGS_BYTES:
        raise RoadsightError(f"{where} is over 1 MiB, too large for a settings file")
    try:
        settings = yaml.load(content, _SettingsLoader)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise RoadsightError(f"{where}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict | None):
        raise RoadsightError(f"{where}: expected lines of 'key: value'")
    _require_bounded(settings, where)
    return settings or {}


def _require_bounded(settings: object, where: object) -> None:
    """With YAML's aliases, a few lines can stand for gigabytes, or hold themselves."""
    level, values = [settings], 0
    for _ in range(MAX_SETTINGS_DEPTH):
        sections = [
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list)
        ]
        if (values := values + sum(map(len, sections))) > MAX_SETTINGS_VALUES:
            raise RoadsightError(f"{where} stands for over {MAX_SETTINGS_VALUES:,} values")
        if not (level := [value for section in sections for value in section]):
            return
    raise RoadsightError(f"{where} is nested over {MAX_SETTINGS_DEPTH} deep, or holds itself")


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `overrides` laid over it, section by section."""
    merged = dict(base)
    for key, value in overrides.items():
        both_sections = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both_sections else value
    return merged


def dotted_items(
    sections: Mapping[str, Any], prefix: str = "", is_section: Callable[[Mapping[str, Any]], bool] = lambda _: True
) -> Iterator[tuple[str, Any]]:
    """Each value of nested `sections` with its dotted path. A mapping that `is_section` turns down is one value."""
    for name, value in sections.items():
        if isinstance(value, Mapping) and is_section(value):
            yield from dotted_items(value, f"{prefix}{name}.", is_section)
        else:
            yield f"{prefix}{name}", value


def validate[M: BaseModel](model: type[M], content: object, source: object) -> M:
    """Check `content`, and say in one line what is wrong with it."""
    try:
        checked = model.model_validate(content)
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:5]:
            path = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                known = _keys_at(model, fault["loc"][:-1])
                nearest = difflib.get_close_matches(str(fault["loc"][-1]), known, n=1, cutoff=0)
                faults.append(f"unknown key '{path}'" + "".join(f" (the nearest is '{key}')" for key in nearest))
            elif fault["type"] == "string_type" and isinstance(fault["input"], int | float):
                faults.append(f"{path}: expected text, so put {json.dumps(fault['input'])} in quotes")
            elif fault["type"] in ("int_parsing", "float_parsing"):
                kind = "a whole number" if fault["type"] == "int_parsing" else "a number"
                faults.append(f"{path}: expected {kind}, not {str(fault['input'])[:40]!r}")
            else:
                faults.append(f"{path}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": "))
        raise RoadsightError(f"{source}: {'; '.join(faults)}") from error
    is_settings = isinstance(checked, Frozen) and not isinstance(checked, Stored)
    if is_settings and (place := next(_booleans_as_numbers(content, checked), None)):
        raise RoadsightError(f"{source}: {place.removeprefix('.')}: expected a number, not true or false")
    return checked


def _booleans_as_numbers(given: object, read: object, path: str = "") -> Iterator[str]:
    """Where pydantic took true for 1. Its strict mode would also refuse a list for a tuple, and '1e-3' for a float."""
    if isinstance(given, bool) and type(read) in (int, float):
        yield path
    elif isinstance(given, Mapping) and isinstance(read, BaseModel | Mapping):
        fields = dict(read)
        for key, value in given.items():
            yield from _booleans_as_numbers(value, fields.get(key), f"{path}.{key}")
    elif isinstance(given, list | tuple) and isinstance(read, list | tuple):
        for place, pair in enumerate(zip(given, read, strict=False)):
            yield from _booleans_as_numbers(*pair, f"{path}.{place}")


def _keys_at(annotation: Any, path: Sequence[int | str]) -> list[str]:
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        return [key for inner in get_args(annotation) for key in _keys_at(inner, path)]
    names = [step for step in path if isinstance(step, str)]
    if not names:
        return list(annotation.model_fields)
    field = annotation.model_fields.get(names[0])
    return _keys_at(field.annotation, names[1:]) if field else []
