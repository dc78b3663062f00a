"""Tables, and results that show themselves as tables. In every form, users' names stay plain text."""

from __future__ import annotations

import csv
import html
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import pandas as pd

TICK = "✓"

_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}  # at the start of a row, they would belong to the line break before
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", TICK: r"$\surd$"}
)


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self, bold: bool = False) -> str:
        """Aligned columns. With `bold`, the title and the header have a terminal's codes for that."""
        from rich import box
        from rich.console import Console
        from rich.table import Table as RichTable
        from rich.text import Text

        # Text keeps a name such as [red] from being read as markup.
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for place, heading in enumerate(self.header):
            grid.add_column(Text(heading), justify="right" if place else "left")
        for row in self.rows:
            grid.add_row(*map(Text, row))
        text = io.StringIO()
        # So wide that no figure is cut short to fit.
        console = Console(file=text, width=1000, force_terminal=bold, force_jupyter=False)
        console.print(Text(self.title, style="bold"), grid)
        return text.getvalue()

    def html(self) -> str:
        head = _html_row(self.header, "th")
        body = "".join(_html_row(row, "td") for row in self.rows)
        return f"<p><b>{html.escape(self.title)}</b></p><table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def markdown(self) -> str:
        lines = [[_as_markdown(cell) for cell in row] for row in (self.header, *self.rows)]
        lines.insert(1, ["---", *["---:"] * (len(self.header) - 1)])
        return f"{_as_markdown(self.title)}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)

    def latex(self) -> str:
        header, *rows = (" & ".join(map(_as_latex, row)) + r" \\" for row in (self.header, *self.rows))
        columns = "l" + "r" * (len(self.header) - 1)
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{_as_latex(self.title)}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        return "\n".join([*lines, r"\end{table}", ""])


class Tabular(ABC):
    """A result that shows itself as tables, in `print` and in a notebook, and gives its figures to pandas."""

    @abstractmethod
    def tables(self) -> list[Table]:
        """The figures, rounded for reading."""

    @abstractmethod
    def conclusions(self) -> list[str]:
        """The sentences that follow the tables."""

    @abstractmethod
    def records(self) -> list[dict[str, Any]]:
        """The unrounded figures, as one flat dict for each row."""

    def to_pandas(self) -> pd.DataFrame:
        """Return `records()` as a DataFrame. A missing figure is NaN."""
        import pandas as pd

        frame = pd.DataFrame(self.records())
        # pandas would give a column that has no figure at all the type `object`, which cannot be plotted.
        empty = frame.columns[frame.isna().all()]
        return frame.astype(dict.fromkeys(empty, float))

    def text(self, bold: bool = False) -> str:
        """The tables and the conclusions, as a command prints them."""
        tables = [table.text(bold) for table in self.tables()]
        return "\n".join([*tables, *self.conclusions()]).rstrip()

    def __str__(self) -> str:
        return self.text()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        tables = "".join(table.html() for table in self.tables())
        lines = "".join(f"<p>{html.escape(line)}</p>" for line in self.conclusions())
        # Jupyter would typeset a name between dollar signs as a formula.
        return f'<div class="tex2jax_ignore mathjax_ignore">{tables}{lines}</div>'


def as_csv(records: Sequence[Mapping[str, Any]]) -> bytes:
    """With a byte-order mark, by which spreadsheets know UTF-8."""
    text = io.StringIO()
    lines = [list(records[0]), *(record.values() for record in records)]
    csv.writer(text).writerows([_as_cell(value) for value in line] for line in lines)
    return text.getvalue().encode("utf-8-sig")


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def _as_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", " ".join(text.split()))


def _as_latex(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _html_row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def synthetic_note(flag: bool) -> str:
    return " (synthetic data)" * flag
