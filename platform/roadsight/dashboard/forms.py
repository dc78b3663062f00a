"""From the fields of a form to a sweep or a study, by way of the same models that check the files."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

import yaml
from starlette.datastructures import ImmutableMultiDict

from data_connectors.storage import open_store
from roadsight.api.launching import read_resources
from roadsight.documents import parse_settings
from roadsight.errors import RoadsightError
from roadsight.studies.experiment import SYNTHETIC
from roadsight.studies.space import Choices, Range
from roadsight.studies.study import Study, Variation, built_in_studies, load_study
from roadsight.studies.sweep import Sweep, load_sweep
from roadsight.training.config import LENGTHS, override
from roadsight.training.launch import Resources

Kind = Literal["sweep", "ablation"]
Fields = ImmutableMultiDict[str, Any]
Row = tuple[str, str, str]

SPREADS = ("range", "log range", "choices")
MAX_NAME_BYTES, MAX_BRACKETS = 200, 200


class Request(NamedTuple):
    definition: Sweep | Study
    resources: Resources


def read_form(kind: Kind, fields: Fields) -> Request:
    """Check a submitted form, and return the study or sweep that it asks for."""
    if len((name := _text(fields, "name")).encode()) > MAX_NAME_BYTES:
        raise RoadsightError(f"the name is too long for a folder; keep to {MAX_NAME_BYTES} bytes")
    own = {"name": name, "data": data_address(fields)}
    definition = (_sweep if kind == "sweep" else _study)(fields, own, _baseline(fields))
    return Request(definition, read_resources(**_filled(fields, "num_workers", "gpus")))


def data_address(fields: Fields) -> str:
    """A job's working directory need not be ours."""
    if not (typed := _text(fields, "data")) or "\0" in typed:
        raise RoadsightError(f"give the data: a folder, an s3:// address, or '{SYNTHETIC}'")
    return typed if typed == SYNTHETIC else open_store(typed).address


def built_in_study(name: str) -> Study:
    """Load a built-in study. Unlike `load_study`, it takes no file's path."""
    if name not in built_in_studies():  # or it would be opened as a file
        raise RoadsightError(f"unknown study '{name}'; choose one of {', '.join(built_in_studies())}")
    return load_study(name, {}, {})


def space_rows(space: Mapping[str, Range | Choices]) -> list[Row]:
    """A sweep's space as the form's rows: setting, kind and values."""
    rows: list[Row] = []
    for path, values in space.items():
        if isinstance(values, Choices):
            rows.append((path, "choices", _flow(values.root)[1:-1]))
        else:
            rows.append((path, "log range" if values.log else "range", f"{values.low}, {values.high}"))
    return rows


def change_rows(changes: tuple[Variation, ...]) -> list[Row]:
    """A study's changes as the form's rows: name, model changes and settings."""
    return [(change.name, change.add or "", _flow(change.set)[1:-1]) for change in changes]


def _sweep(fields: Fields, own: dict[str, Any], baseline: dict[str, Any]) -> Sweep:
    space: dict[str, Any] = {}
    for path, spread, text in _rows(fields):
        values = _settings(f"values: [{text}]", path).get("values")
        if path in space:
            raise RoadsightError(f"'{path}' is in the search space twice")
        if spread == "choices":
            space[path] = values
        elif isinstance(values, list) and len(values) in (2, 3):
            space[path] = dict(zip(("low", "high", "step"), values, strict=False), log=spread == "log range")
        else:
            raise RoadsightError(f"{path}: a range is 'low, high' or 'low, high, step'")
    own |= {"space": space, "stopping": {"enabled": "stopping" in fields}, **_filled(fields, "trials")}
    sweep = load_sweep("default", own, baseline)
    sweep.check()
    return sweep


def _study(fields: Fields, own: dict[str, Any], baseline: dict[str, Any]) -> Study:
    source = _text(fields, "study")
    rows, template = list(_rows(fields)), built_in_study(source)
    if rows != change_rows(template.changes):  # a paper's claims hold only for its own rows
        own["changes"] = []
        for name, add, settings in rows:
            title = name or add
            own["changes"].append({"name": title, "add": add or None, "set": _settings(f"{{{settings}}}", title)})
    if not (seeds := _text(fields, "seeds")).isdecimal() or len(seeds) > 3:
        raise RoadsightError("seeds: give how many each row gets, from 1 to 999")
    if int(seeds) != len(template.seeds):
        own["seeds"] = list(range(int(seeds)))
    study = load_study(source, own | _filled(fields, "design"), baseline)
    study.rows()
    return study


def _baseline(fields: Fields) -> dict[str, Any]:
    typed: dict[str, Any] = _filled(fields, "model", "classes")
    numbers = _filled(fields, "batch", "window", "image_size")
    if length := _text(fields, "length"):
        if (unit := _text(fields, "unit")) not in LENGTHS:
            raise RoadsightError(f"a length is in one of {', '.join(LENGTHS)}")
        numbers[unit] = length
    typed |= {name: _settings(f"value: {text}", name).get("value") for name, text in numbers.items()}
    return override(typed, _settings(_text(fields, "settings"), "other settings"))


def _text(fields: Fields, name: str) -> str:
    return str(fields.get(name, "")).strip()


def _filled(fields: Fields, *names: str) -> dict[str, str]:
    return {name: text for name in names if (text := _text(fields, name))}


def _rows(fields: Fields) -> Iterator[Row]:
    """Those of the form's table that are not left blank."""
    for first, second, third in zip(*(fields.getlist(f"cell{column}") for column in range(3)), strict=False):
        row = first.strip(), second.strip(), third.strip()
        if row[0] or row[2] or row[1] not in ("", *SPREADS):
            yield row


def _settings(text: str, where: str) -> dict[str, Any]:
    if text.count("[") + text.count("{") > MAX_BRACKETS:  # deep nesting is slow to parse
        raise RoadsightError(f"{where}: over {MAX_BRACKETS} brackets; use a file and the command line")
    return parse_settings(text.encode(), where)


def _flow(value: object) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=10_000).strip()
