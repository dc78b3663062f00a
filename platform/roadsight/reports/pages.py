"""Self-contained HTML pages, and the Plotly charts in them."""

import base64
import html
from importlib.resources import files
from typing import Any, NamedTuple

from data_connectors.images import Pixels, encode_jpeg
from data_connectors.storage import Address, Store, open_file
from roadsight.errors import RoadsightError
from roadsight.evaluation.scores import show
from roadsight.reports.drawing import PALETTE

GREY = "#8a93a0"

Trace = dict[str, Any]


class Chart(NamedTuple):
    """Every name in `traces` and `layout` must have been through `plain`."""

    title: str
    traces: list[Trace]
    layout: dict[str, Any]
    note: str = ""

    def figure(self) -> dict[str, Any]:
        """For `Plotly.newPlot`. The colours suit light and dark pages alike."""
        axis = {"gridcolor": "#8883", "zerolinecolor": GREY, "automargin": True, "exponentformat": "none"}
        axis |= {"minorloglabels": "complete"}
        layout = {
            "height": 340,
            "margin": {"l": 10, "r": 15, "t": 10, "b": 10},
            "font": {"family": "system-ui, sans-serif", "color": GREY},
            "paper_bgcolor": "#0000",
            "plot_bgcolor": "#0000",
            "legend": {"orientation": "h", "y": 1.02, "yanchor": "bottom"},
            **self.layout,
            **{name: axis | self.layout.get(name, {}) for name in ("xaxis", "yaxis")},
        }
        return {"data": self.traces, "layout": layout, "config": {"displayModeBar": False, "responsive": True}}


def plain(text: str) -> str:
    """Plotly reads some HTML tags in a label."""
    return html.escape(text, quote=False)


def axis(title: str, **settings: Any) -> dict[str, Any]:
    """A Plotly axis with a title, and any further `settings`."""
    return {"title": {"text": plain(title), "standoff": 8}, **settings}


def named_axis(names: list[str], **settings: Any) -> dict[str, Any]:
    """For values that are places in `names`. Plotly would take a name such as 7 for a number."""
    return {"tickvals": list(range(len(names))), "ticktext": list(map(plain, names)), "zeroline": False, **settings}


def colour(place: int) -> str:
    """The colour of the series at this place."""
    return PALETTE[place % len(PALETTE)]


def inline_jpeg(pixels: Pixels) -> str:
    """Encode a picture as a data: URL."""
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(pixels)).decode()}"


def plotly_script() -> str:
    """Plotly's JavaScript, for a page to carry."""
    return files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")


def render(template: str, **values: Any) -> bytes:
    """Fill in an HTML template. Values are escaped."""
    import jinja2  # commands that only print tables need none

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("roadsight.reports"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = templates.get_template(template).render(show=show, plotly_script=plotly_script, **values)
    return page.encode(errors="backslashreplace")


def page_place(address: Address, command: str) -> tuple[Store, str]:
    """Where a command's page goes. Only an earlier such page may be replaced."""
    store, key = open_file(address)
    if store.exists(key) and store.read(key, first_bytes=1) and not is_page_of(store, key, command):
        raise RoadsightError(f"{store.locate(key)} is not a page that `{command}` wrote; choose another name")
    return store, key


def is_page_of(store: Store, key: str, command: str) -> bool:
    """Whether a file is a page that `command` wrote."""
    mark = f'<meta name="generator" content="roadsight {command}">'.encode()
    return store.exists(key) and mark in store.read(key, first_bytes=1024)
