"""VisDrone: `annotations` beside `images` (DET), or beside `sequences` (VID and MOT)."""

from collections.abc import Iterator
from dataclasses import replace

from data_connectors.errors import LabelError
from data_connectors.formats.common import (
    DONT_CARE,
    Label,
    LabelledImage,
    Line,
    Reading,
    Sheet,
    corner_and_size,
    numbers,
    text_sheet,
)
from data_connectors.formats.files import MAX_BYTES_FOR_ONE_IMAGE, Files
from data_connectors.formats.pairs import orphans, pair_up
from data_connectors.formats.sequences import text_sequence
from data_connectors.formats.split_lists import SplitLists
from data_connectors.paths import folder_of, split_in_words, stem, swap_folder, without_suffix

LAYOUT = "annotations/NAME.txt for images/NAME.jpg or sequences/NAME/"
UNREAD = "track ids, truncation and occlusion"

_CLASSES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
# 0 is an ignored region and 11 is "others"; the benchmark scores neither.
_NAMES: dict[float, str] = dict(enumerate((DONT_CARE, *_CLASSES, DONT_CARE)))


def recognise(files: Files) -> bool:
    return any(_label_files(files).values()) or bool(_sequences(files))


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    def read_sheet(key: str) -> Sheet[Line]:
        return text_sheet(key, files.lines(key, MAX_BYTES_FOR_ONE_IMAGE), _label)

    reading.classes = list(_CLASSES)
    sequences = _sequences(files)
    label_files = _label_files(files)
    if not label_files:
        sequences |= {source: [] for source in orphans(files, sequences, ".txt")}
    for source, images in sequences.items():
        yield from text_sequence(files, reading, source, images, _video_label, _split(source), stem(source))
    if label_files or not sequences:
        members = SplitLists(files, reading, label_files).found()
        for image in pair_up(files, reading, label_files, ".txt", read_sheet, members, _split):
            flight, *rest = stem(image.key).split("_")  # as in 0000001_02999_d_0000005
            group = flight if len(rest) == 3 and flight.isdecimal() else None
            yield replace(image, group=group)


def _split(key: str) -> str | None:
    return split_in_words(folder_of(key))


def _label_files(files: Files) -> dict[str, str | None]:
    images = (key for key in files.images if "images" in key.lower().split("/"))
    return {key: files.find(swap_folder(f"{without_suffix(key)}.txt", "images", "annotations")) for key in images}


def _sequences(files: Files) -> dict[str, list[str]]:
    sources = (key for key in files.ending(".txt") if "annotations" in key.lower().split("/"))
    folders = {key: swap_folder(f"{without_suffix(key)}/", "annotations", "sequences") for key in sources}
    return {key: images for key, folder in folders.items() if (images := files.images_under(folder))}


def _label(row: list[str]) -> Label:
    if len(row) != 8:
        raise LabelError(f"a VisDrone row has 8 fields, and this one has {len(row)}")
    *box, counts, category = numbers(row[:6])
    if category not in _NAMES:
        raise LabelError(f"category {category:g} has no name; VisDrone's run from 0 to 11")
    return Label(_NAMES[category], corner_and_size(box), ignored=not counts)


def _video_label(row: list[str]) -> Label:
    if len(row) != 10:
        raise LabelError(f"a VisDrone video row has 10 fields, and this one has {len(row)}")
    return _label(row[2:])
