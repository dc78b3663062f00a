"""KITTI's object benchmark: `image_2` beside `label_2`, or its rows in YOLO's folders, as NVIDIA TAO has them."""

import re
from collections.abc import Iterator

from data_connectors.errors import LabelError
from data_connectors.formats.common import Label, LabelledImage, Line, Reading, Sheet, corners, fields, text_sheet
from data_connectors.formats.files import MAX_BYTES_FOR_ONE_IMAGE, Files
from data_connectors.formats.pairs import pair_up, text_label_file
from data_connectors.formats.split_lists import SplitLists
from data_connectors.paths import folder_of, swap_folder, without_suffix

LAYOUT = "label_2/NAME.txt for image_2/NAME.png, or labels/NAME.txt for images/NAME.png"
UNREAD = "3D boxes, truncation and occlusion"

_VALUES = 14  # after the class, and before any score
_NUMBER = re.compile(r"[-+]?[0-9.][0-9.,eE+-]*")


def recognise(files: Files) -> bool:
    return bool(_benchmark_label_files(files)) or is_in_yolo_layout(files)


def is_in_yolo_layout(files: Files) -> bool:
    """The first row tells the two apart: KITTI's starts with a name, and YOLO's with a number."""
    for image in files.images:
        key = text_label_file(files, image)
        if key and files.size(key) and (rows := files.head(key).decode("utf-8-sig", "replace").strip()):
            name, values = _name_and_values(fields(rows.splitlines()[0]))
            return len(values) in (_VALUES, _VALUES + 1) and any(map(str.isalpha, name))
    return False


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    def read_sheet(key: str) -> Sheet[Line]:
        return text_sheet(key, files.lines(key, MAX_BYTES_FOR_ONE_IMAGE), _label)

    benchmark = _benchmark_label_files(files)
    label_files = benchmark or {key: text_label_file(files, key) for key in files.images}

    def is_wanted(listing: str, split: str) -> bool:
        """The numbers in the benchmark's own `test.txt` mean its unlabelled folder."""
        is_official = "imagesets/" in listing.lower() or bool(files.images_under("testing/"))
        return not (split == "test" and benchmark and is_official)

    members = SplitLists(files, reading, label_files).found(is_wanted)
    return pair_up(files, reading, label_files, ".txt", read_sheet, members)


def _benchmark_label_files(files: Files) -> dict[str, str | None]:
    left_camera = (key for key in files.images if "image_2" in key.lower().split("/"))
    found = {key: files.find(swap_folder(f"{without_suffix(key)}.txt", "image_2", "label_2")) for key in left_camera}
    # KITTI's `testing` folder has no labels at all: its images are not background.
    folders = {folder_of(key) for key, source in found.items() if source}
    return {key: source for key, source in found.items() if folder_of(key) in folders}


def _label(row: list[str]) -> Label:
    name, values = _name_and_values(row)
    if len(values) not in (_VALUES, _VALUES + 1):
        raise LabelError(f"a KITTI row has 15 fields, and this one has {len(values) + 1}")
    return Label(name, corners(values[3:7]))


def _name_and_values(row: list[str]) -> tuple[str, list[str]]:
    """A class may have several words, as `Traffic light` and `Type 2` have."""
    words = max(len(row) - _VALUES - 1, 1)
    if len(row) > _VALUES + 1:  # the next field is the name's last word, or else the row ends in a score
        truncated, occluded, alpha = row[words : words + 3]
        is_shifted = truncated.isdecimal() and (int(truncated[:9]) > 1 or (alpha.isdecimal() and "." in occluded))
        if is_shifted or not _NUMBER.fullmatch(truncated):
            words += 1
    if not all(word.isdecimal() for word in row[1:words] if _NUMBER.fullmatch(word)):
        words = 1  # a row with too many values
    return " ".join(row[:words]), row[words:]
