"""What all pages share: their sources, their templates and their forms."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import quote

import jinja2
from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from roadsight.dashboard import forms
from roadsight.dashboard.control import Control
from roadsight.dashboard.run_index import RunIndex
from roadsight.evaluation.scores import show
from roadsight.registry.catalog import Registry
from roadsight.studies.space import label

_PAGE_ROWS = 100
MAX_FIELDS, MAX_FIELD_BYTES = 400, 1 << 14


@dataclass(frozen=True)
class Sources:
    run_index: RunIndex
    control: Control
    registry: Registry

    def page(self, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
        text = _templates.get_template(template).render(site=self, **values)
        return HTMLResponse(text.encode(errors="backslashreplace"), status)


class Paged[T]:
    def __init__(self, rows: Sequence[T], number: int) -> None:
        self.total, self.last = len(rows), max((len(rows) - 1) // _PAGE_ROWS + 1, 1)
        self.number = min(max(number, 1), self.last)
        self.rows = rows[(self.number - 1) * _PAGE_ROWS : self.number * _PAGE_ROWS]


def go_to(section: str, key: str) -> RedirectResponse:
    """Redirect to a page, after a form."""
    return RedirectResponse(_path(section, key), 303)


def _path(section: str, key: str) -> str:
    return f"/{section}/{quote(key, errors='replace')}"


def _duration(seconds: float) -> str:
    for unit, size, limit in (("s", 1, 90), ("min", 60, 90), ("h", 3600, 48)):
        if seconds < size * limit:
            return f"{max(seconds, 0) / size:.0f} {unit}"
    return f"{seconds / 86400:.0f} days"


def _ago(moment: float) -> str:
    age = time.time() - moment
    return "" if not moment else "just now" if age < 60 else f"{_duration(age)} ago"


def _sources(request: Request) -> Sources:
    return request.app.state.sources


async def _fields(request: Request) -> forms.Fields:
    if not request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded"):
        raise HTTPException(415, "expected the fields of a form")
    return await request.form(max_fields=MAX_FIELDS, max_part_size=MAX_FIELD_BYTES)


Site = Annotated[Sources, Depends(_sources)]
Form = Annotated[forms.Fields, Depends(_fields)]

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("roadsight.dashboard"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals.update(show=show, label=label, path=_path, duration=_duration, ago=_ago)
