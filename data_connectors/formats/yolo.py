"""YOLO: `data.yaml` with `images` and `labels` folders, or Darknet's text files beside the images."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from data_connectors.errors import LabelError
from data_connectors.formats.class_lists import Names
from data_connectors.formats.common import DONT_CARE, Label, LabelledImage, Line, Reading, Sheet, numbers, text_sheet
from data_connectors.formats.files import MAX_BYTES_FOR_ONE_IMAGE, Files
from data_connectors.formats.kitti import is_in_yolo_layout
from data_connectors.formats.pairs import pair_up, text_label_file
from data_connectors.formats.split_lists import Members, SplitLists
from data_connectors.formats.yolo_description import Description, read_descriptions
from data_connectors.formats.yolo_names import MAX_UNNAMED_CLASSES, ClassNames
from data_connectors.formats.yolo_rows import RowReader
from data_connectors.formats.yolo_splits import described_splits
from data_connectors.paths import split_name, stem, swap_folder
from data_connectors.records import ANY_CLASS

LAYOUT = "labels/NAME.txt for images/NAME.jpg, or NAME.txt beside the image"
UNREAD = "keypoints, and polygons beyond their boxes"

# YOLO has no ignored regions. Ours lie in this folder, laid out like `labels`, where other tools do not look.
IGNORED_FOLDER = "ignored-regions"
DIFFICULT_MARK = "difficult"  # ends a row there that is one object, and not a region


def recognise(files: Files) -> bool:
    return any(text_label_file(files, key) for key in files.images) and not is_in_yolo_layout(files)


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    descriptions = read_descriptions(files)
    reading.normalised = True
    reading.synthetic = any(item.content.get("synthetic") == "true" for item in descriptions)
    with_keypoints = tuple(item.root for item in descriptions if "kpt_shape" in item.content)
    label_files = {key: text_label_file(files, key) for key in files.images}
    sources = {source: image for image, source in label_files.items() if source}
    classes, rows = ClassNames(files, reading, descriptions, sources), RowReader(files, list(sources))

    def read_sheet(key: str) -> Sheet[Any]:
        parse = partial(_label, rows, classes.of(key), key.startswith(with_keypoints))
        sheet = text_sheet(key, files.lines(key, MAX_BYTES_FOR_ONE_IMAGE), parse)
        regions = swap_folder(key, "labels", IGNORED_FOLDER)
        if regions == key or regions not in files.stamps:
            return sheet
        parse_ignored = partial(_ignored_label, rows, classes.of(key))
        return _joined(sheet, text_sheet(regions, files.lines(regions, MAX_BYTES_FOR_ONE_IMAGE), parse_ignored))

    members = _members(files, reading, SplitLists(files, reading, label_files), descriptions)
    return pair_up(files, reading, label_files, ".txt", read_sheet, members)


def _label(rows: RowReader, names: Names | None, has_keypoints: bool, row: list[str]) -> Label:
    number, *values = numbers(row)
    box = rows.box(values, has_keypoints)
    return Label(_class_name(names, number), box)


def _ignored_label(rows: RowReader, names: Names | None, row: list[str]) -> Label:
    is_difficult = len(row) > 1 and row[-1] == DIFFICULT_MARK
    number, *values = numbers(row[:-1] if is_difficult else row)
    name = DONT_CARE if number == ANY_CLASS else _class_name(names, number)
    return Label(name, rows.box(values, has_keypoints=False), ignored=True, difficult=is_difficult)


def _class_name(names: Names | None, number: float) -> str:
    if names is None:
        if not (number.is_integer() and 0 <= number < MAX_UNNAMED_CLASSES):
            raise LabelError(f"class {number:g} is not a whole number from 0 to {MAX_UNNAMED_CLASSES - 1}")
        return str(int(number))
    if number not in names:
        raise LabelError(f"class {number:g} has no name; the names cover {min(names)} to {max(names)}")
    return names[number]


def _joined(*sheets: Sheet[Line]) -> Sheet[tuple[Sheet[Line], Line]]:
    rows = [(sheet, line) for sheet in sheets for line in sheet.rows]
    return Sheet(rows, lambda row: row[0].parse(row[1]), lambda row: row[0].where(row[1]))


def _members(files: Files, reading: Reading, lists: SplitLists, descriptions: Sequence[Description]) -> Members:
    """The outermost description that names splits decides. Lists add the splits that it does not name."""
    described: dict[str, Members] = {}
    for item in descriptions:
        if not item.root.startswith(tuple(described)) and (splits := described_splits(files, reading, lists, item)):
            described[item.root] = splits

    def is_wanted(listing: str, split: str) -> bool:
        named = next((splits for root, splits in described.items() if listing.startswith(root)), {})
        is_stray = "val" in named and not split_name(stem(listing))
        return not (split in named or is_stray or listing in lists.already_read)

    listed = lists.found(is_wanted)
    held_out = set[str]().union(*(images for split, images in listed.items() if split != "train"))
    for splits in described.values():
        for split, images in splits.items():
            listed.setdefault(split, set()).update(images - held_out if split == "train" else images)
    return listed
