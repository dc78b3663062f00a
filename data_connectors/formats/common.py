"""What a format's reader gives back, and the parsing that readers share.

A reader only finds and parses labels. Cleaning them, and saying where each fault is, is the same for all formats.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from data_connectors.errors import LabelError
from data_connectors.problems import Problem

DONT_CARE = "DontCare"  # the name of a region that is ignored for every class
_MAY_BE_THOUSANDS = re.compile(r"\s*-?[1-9][0-9]{0,2},[0-9]{3}\s*")

Box = tuple[float, float, float, float]  # x1, y1, x2, y2
Line = tuple[int, str]


class Label(NamedTuple):
    name: str
    box: Box
    ignored: bool = False
    id: bytes = b""  # COCO's own, as JSON
    difficult: bool = False  # ignored as one object, and not as a region


@dataclass(slots=True)
class Sheet[Row]:
    """One image's labels, as rows of any kind."""

    rows: Iterable[Row]
    parse: Callable[[Row], Label | None]  # None for a row that labels nothing; raises LabelError
    where: Callable[[Row], str]
    size: tuple[int, int] | None = None  # of the image, where the labels state it


@dataclass(slots=True)
class LabelledImage:
    key: str  # need not exist
    source: str | None  # its label file, if it has one
    sheet: Callable[[], Sheet[Any]] | Sheet[Any] | None  # a function, where a file is still to be read
    split: str | None = None
    group: str | None = None
    id: bytes = b""


@dataclass
class Reading:
    """What a reader learns of the dataset as a whole."""

    classes: list[str] = field(default_factory=list)  # where the format lists them
    class_ids: dict[str, int | str] = field(default_factory=dict)
    numbered: bool = False  # the classes have no names, and are called 0, 1 and so on
    normalised: bool = False  # boxes are fractions of the image's sides
    synthetic: bool = False
    has_read_lists: bool = False  # the reader has applied the lists of the splits' images
    problems: list[Problem] = field(default_factory=list)
    # By split, the label files and labelled frames for which the reader found no image.
    without_image: defaultdict[str | None, list[str]] = field(default_factory=lambda: defaultdict(list))
    listed_without_image: dict[str, str] = field(default_factory=dict)  # the split of each such name on a list

    def note(self, kind: str, where: str, detail: str) -> None:
        self.problems.append(Problem(kind, where, detail))

    def refuse(self, error: LabelError, where: str = "") -> None:
        self.problems.append(bad_label(error, where))


def bad_label(error: LabelError, where: str) -> Problem:
    """Turn an error into a fatal problem, at the error's own place or else at `where`."""
    return Problem("bad label", error.where or where, error.cause, fatal=True)


def text_sheet(key: str, lines: Iterable[Line], parse: Callable[[list[str]], Label | None]) -> Sheet[Line]:
    """Wrap the lines of a text file as labels. `parse` takes one line's fields."""

    def parse_line(line: Line) -> Label | None:
        values = fields(line[1])
        return parse(values) if values else None

    return Sheet(lines, parse_line, lambda line: f"{key}:{line[0]}")


def fields(line: str) -> list[str]:
    """A row's values, between semicolons, commas or blanks. A decimal comma stays in its value."""
    if "," not in line and ";" not in line:
        return line.split()
    line = line.rstrip(",; \t")
    values = [value.strip(' \t"') for value in line.split(";" if ";" in line else ",")]
    return values if line and not any(" " in value or "\t" in value for value in values) else line.split()


def numbers(values: Sequence[str]) -> list[float]:
    """Parse finite numbers, and name the first value that is none."""
    try:
        parsed = list(map(float, values))
        if math.isfinite(sum(parsed)):
            return parsed
    except ValueError:
        pass
    return [number(value) for value in values]  # to name the one at fault


def number(value: str) -> float:
    """With a decimal point or comma."""
    try:
        parsed = float(value if _MAY_BE_THOUSANDS.fullmatch(value) else value.replace(",", "."))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise LabelError(f"'{value[:40]}' is not a number")
    return parsed


def whole_number(value: str) -> int:
    """Parse a whole number, which may be written as 3.0."""
    parsed = number(value)
    if not parsed.is_integer():
        raise LabelError(f"'{value[:40]}' is not a whole number")
    return int(parsed)


def corners(values: Sequence[str]) -> Box:
    """Parse x1, y1, x2, y2."""
    x1, y1, x2, y2 = numbers(values)
    return x1, y1, x2, y2


def corner_and_size(values: Sequence[float]) -> Box:
    """Turn x, y, width, height into corners."""
    x, y, width, height = values
    return x, y, x + width, y + height


def enclosing(points: Sequence[float]) -> Box:
    """The box around x1, y1, x2, y2, x3 and so on."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def stated_size(width: object, height: object) -> tuple[int, int] | None:
    """Tools write 0, nothing or nonsense for a size that they do not know."""
    try:
        size = whole_number(str(width)), whole_number(str(height))
    except LabelError:
        return None
    return size if 0 < min(size) <= max(size) < 1 << 31 else None
