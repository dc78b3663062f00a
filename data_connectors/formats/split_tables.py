"""One file that gives every image's split: a CSV with a column for it, or JSON with a list for each split."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator

from data_connectors.errors import LabelError
from data_connectors.formats.common import Line
from data_connectors.formats.files import MAX_BYTES_FOR_MANY_IMAGES, Files
from data_connectors.paths import named_split, stem

_SPLIT_COLUMNS = ("split", "subset", "set", "partition")
_IMAGE_COLUMNS = ("image", "image_path", "path", "file_name", "filename", "file", "image_name", "name", "image_id")


def split_tables(files: Files) -> Iterator[tuple[str, dict[str, list[Line]]]]:
    """Each such file, with the names that it gives for each split."""
    for key in files.ending(".csv", ".json"):
        is_csv = key.lower().endswith(".csv")
        if stem(key) in files.stems or not (is_csv or "split" in stem(key).lower()):
            continue
        lines = defaultdict(list)
        for word, line in _csv_rows(files, key) if is_csv else _json_rows(files, key):
            if split := named_split(word):
                lines[split].append(line)
        if lines:
            yield key, lines


def _csv_rows(files: Files, key: str) -> Iterator[tuple[str, Line]]:
    if not (header := _header(files.head(key).decode("utf-8-sig", "replace"))):
        return
    separator, split_column, image_column = header
    for number, line in files.lines(key):  # a title or a heading names no split
        try:
            row = next(csv.reader([line], delimiter=separator))
        except csv.Error as error:
            raise LabelError(str(error), f"{key}:{number}") from error
        if len(row) > max(split_column, image_column):
            yield row[split_column].strip(), (number, row[image_column].strip())


def _header(start: str) -> tuple[str, int, int] | None:
    """The separator, and the columns of the split and of the image. Titles may stand above the headings."""
    for line in start.lower().splitlines():
        separator = max(",;\t", key=line.count)
        headings = [heading.strip(' "') for heading in line.split(separator)]
        splits = [headings.index(name) for name in _SPLIT_COLUMNS if name in headings]
        images = [headings.index(name) for name in _IMAGE_COLUMNS if name in headings]
        if splits and images:
            return separator, splits[0], images[0]
    return None


def _json_rows(files: Files, key: str) -> Iterator[tuple[str, Line]]:
    try:
        content = json.loads(files.read(key, MAX_BYTES_FOR_MANY_IMAGES))
    except (ValueError, RecursionError) as error:
        raise LabelError(f"not valid JSON: {error}", key) from error
    for word, names in content.items() if isinstance(content, dict) else ():
        if isinstance(names, list):
            yield from ((word, (1, name)) for name in names if isinstance(name, str))
