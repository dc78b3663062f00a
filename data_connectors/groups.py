"""Which images come from one video or scene."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from data_connectors.errors import DataError, LabelError
from data_connectors.formats.common import Reading
from data_connectors.formats.files import Files
from data_connectors.originals import original_names, plain_name
from data_connectors.paths import file_name, fold, folder_of, path_parts

GROUPS_FILE = "groups.csv"

_HEADER = ["image", "group"]
MIN_FRAMES = 9  # a number with fewer values may be a camera or a tile
_FRAME_WORD, _CLIP_WORD, _PART_WORD = (
    re.compile(f"(?<![a-z])(?:{words})[ _.-]*$", re.IGNORECASE)
    for words in (
        "f|fr|frame|mp4|mov|avi",
        "v|vid|video|clip|seq|sequence|scene|flight|burst",
        "cam|camera|view|tile|patch|slice|crop",
    )
)
MAX_ROW_LENGTH = 2048


def listed_groups(files: Files, reading: Reading) -> dict[str, str]:
    """The group of each image that `groups.csv` names."""
    if (source := files.find(GROUPS_FILE)) is None:
        return {}
    (_, header), *lines = files.lines(source) or [(1, "")]
    separator = max(",;\t", key=header.count)

    def cells(line: str) -> list[str]:
        rows = csv.reader([line[:MAX_ROW_LENGTH]], delimiter=separator, skipinitialspace=True)
        return [cell.strip() for cell in next(rows)]

    headings = [heading.lower() for heading in cells(header)]
    if not set(_HEADER) <= set(headings):
        raise LabelError("its first row should name the columns image and group", source)
    groups, spellings = {}, dict[str, str]()
    for number, line in lines:
        row = dict(zip(headings, cells(line), strict=False))
        image, group = row.get("image", ""), row.get("group", "")
        path = "/".join(path_parts(image))
        if not (image and group) or len(line) > MAX_ROW_LENGTH:
            if any(row.values()):
                cause = f"a row needs an image and a group, in at most {MAX_ROW_LENGTH} characters"
                reading.refuse(LabelError(cause, f"{source}:{number}"))
        elif (key := files.find(image, path)) or not files.images:
            groups[key or path] = spellings.setdefault(fold(group), group)
        else:
            reading.note("listed image missing", f"{source}:{number}", f"no image at '{image}'")
    return groups


def groups_file(keys: Sequence[str], groups: Sequence[str]) -> bytes:
    """Encode each image's group as the CSV file that a dataset may hold."""
    table = io.StringIO()
    csv.writer(table, lineterminator="\n").writerows([_HEADER, *zip(keys, groups, strict=True)])
    return table.getvalue().encode()


def groups_from_names(keys: Sequence[str]) -> list[str]:
    """Names that differ only in their frame number share a group: that name, with `#` for the number."""
    return [group for group, _ in series_in_names(keys)]


def series_in_names(keys: Sequence[str]) -> list[tuple[str, str]]:
    """Each image's group, and a name that it shares with the images that no split may part it from."""
    by_shape: dict[tuple[str, ...], list[tuple[int, str, list[str]]]] = defaultdict(list)
    for row, name in enumerate(original_names(list(map(plain_name, keys)))):
        parts = re.split("([0-9]+)", file_name(name))
        by_shape[tuple(parts[::2])].append((row, folder_of(name), parts))

    found = [("", "")] * len(keys)
    for members in by_shape.values():
        frame, *lesser = _counting_places([parts for *_, parts in members]) or [-1]
        for row, folder, parts in members:
            unit = ["#" if place in lesser else part for place, part in enumerate(parts)]
            group = ["#" if place == frame else part for place, part in enumerate(unit)]
            found[row] = folder + "".join(group), folder + "".join(unit)
    return found


def _counting_places(names: Sequence[list[str]]) -> list[int]:
    """Where the frame number is in names of one shape, and then any later numbers that vary.

    In `12_3`, with few values of the last number, that may be frame 3 of clip 12 or tile 3 of frame 12. Taking 12 for
    the frame, and keeping all of 12 together, is right for both.
    """
    words, numbers = names[0], range(1, len(names[0]), 2)
    variety = {place: len({parts[place] for parts in names}) for place in numbers}
    varying = [place for place in numbers if variety[place] > 1]
    for earlier, place in reversed(list(pairwise([0, *varying]))):
        is_after_clip = earlier and _CLIP_WORD.search(words[earlier - 1])
        is_frame = variety[place] >= MIN_FRAMES or _FRAME_WORD.search("".join(words[:place])) or is_after_clip
        if is_frame and not _PART_WORD.search(words[place - 1]):
            return [later for later in varying if later >= place]
    return varying[-1:] or list(numbers[-1:])


def groups_by_pattern(keys: Sequence[str], pattern: re.Pattern[str]) -> list[str]:
    """What the pattern captures in each path, or all that it matches if it has no parentheses."""
    groups = []
    for key in keys:
        if (found := pattern.search(key)) is None:
            raise DataError(f"the group pattern '{pattern.pattern}' does not match the image {key}")
        groups.append("/".join(filter(None, found.groups())) or found[0])
    return groups
