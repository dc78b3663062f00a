"""MOTChallenge: for each sequence, `gt/gt.txt` beside `img1`."""

import re
from collections.abc import Iterator
from functools import partial

from data_connectors.errors import LabelError
from data_connectors.formats.class_lists import Names, has_blank_line, names_by_line
from data_connectors.formats.common import DONT_CARE, Label, LabelledImage, Reading, corner_and_size, fields, numbers
from data_connectors.formats.files import Files
from data_connectors.formats.sequences import text_sequence
from data_connectors.paths import folder_of, split_of_folder, without_layout

LAYOUT = "gt/gt.txt beside img1/"
UNREAD = "track ids and visibility"

_UNNAMED = "object"
# MOT16 and later. Riders, static people, distractors, reflections and crowds count neither way; occluders are scenery.
_BENCHMARK_NAMES: dict[float, str | None] = {
    1: "pedestrian",
    3: "car",
    4: "bicycle",
    5: "motorbike",
    6: "non-motorized vehicle",
    **dict.fromkeys((2, 7, 8, 12, 13), DONT_CARE),
    **dict.fromkeys((9, 10, 11)),
}
_LENGTH = re.compile(rb"seqLength\s*=\s*([0-9]{1,12})", re.IGNORECASE)
_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")  # MOT17 holds each video three times


def recognise(files: Files) -> bool:
    return bool(_sources(files))


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    for source in _sources(files):
        folder = source[: -len("gt/gt.txt")]
        listing = files.find(f"{folder_of(source)}labels.txt")
        own_names = _own_names(files, listing, source) if listing else {}
        reading.classes += own_names.values()
        images = files.images_under(f"{folder}img1/") or files.images_under(folder)
        group = _DETECTOR.sub("", without_layout(folder).rstrip("/")) or folder or "img1"
        parse = partial(_label, own_names)
        stated = _stated_frames(files, folder)
        yield from text_sequence(files, reading, source, images, parse, split_of_folder(source), group, stated)


def _own_names(files: Files, listing: str, source: str) -> Names:
    lines = files.lines(listing)
    rows = (fields(line) for _, line in files.lines(source)) if has_blank_line(lines) else ()
    return names_by_line(listing, lines, {int(row[7]) for row in rows if row[7:] and row[7].isdecimal()}, first=1)


def _stated_frames(files: Files, folder: str) -> range | None:
    info = files.find(f"{folder}seqinfo.ini")
    length = _LENGTH.search(files.head(info)) if info else None
    return range(1, int(length[1]) + 1) if length else None


def _sources(files: Files) -> list[str]:
    return [key for key in files.ending("gt.txt") if f"/{key.lower()}".endswith("/gt/gt.txt")]


def _label(own_names: Names, row: list[str]) -> Label | None:
    if not 6 <= len(row) <= 10:
        raise LabelError(f"a MOT row has 6 to 10 fields, and this one has {len(row)}")
    values = numbers(row)
    # In MOT15's rows of ten, the eighth field is a world coordinate.
    category = values[7] if len(row) in (8, 9) or (own_names and len(row) == 10) else -1
    names = own_names or _BENCHMARK_NAMES
    if category != -1 and category not in names:
        raise LabelError(f"class {category:g} has no name; list the names, from class 1 on, in gt/labels.txt")
    name = names.get(category, _UNNAMED)
    is_flagged = values[6:7] == [0]
    return Label(name, corner_and_size(values[2:6]), ignored=is_flagged, difficult=is_flagged) if name else None
