"""YOLO: `data.yaml` with `images` and `labels` folders, or Darknet's text files beside the images."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import yaml

from data_connectors.errors import DataError, LabelError
from data_connectors.formats.common import (
    DONT_CARE,
    Label,
    LabelledImage,
    Line,
    Reading,
    Sheet,
    enclosing,
    fields,
    numbers,
    text_sheet,
)
from data_connectors.formats.files import MOST_BYTES_FOR_ONE_IMAGE, Files
from data_connectors.formats.kitti import is_in_yolo_layout
from data_connectors.formats.pairs import pair_up, read_split_list, text_label_file
from data_connectors.images import is_image
from data_connectors.paths import fold, path_parts, split_name, stem, swap_folder, tails, without_suffix
from data_connectors.records import ANY_CLASS

LAYOUT = "labels/NAME.txt for images/NAME.jpg, or NAME.txt beside the image"
UNREAD = "keypoints, and polygons beyond their boxes"

# YOLO has no ignored regions. Ours lie in this folder, laid out like `labels`, where other tools do not look.
IGNORED_FOLDER = "ignored-regions"
DIFFICULT_MARK = "difficult"  # ends a row there that is one object, and not a region

# A fraction may stray past the image's edge; a value beyond this is a count of pixels.
_LARGEST_FRACTION = 2.0
_MOST_YAML_BYTES = 1 << 20
_PRECEDENCE = ("train", "val", "test", "unlisted")  # of splits whose paths lead to the same folder


class _Place(NamedTuple):
    """One of the paths that are given for a split."""

    word: str
    split: str
    path: str
    parts: list[str]  # of the whole path, folded
    images: set[str]
    is_guess: bool  # a folder that has only the path's end


def recognise(files: Files) -> bool:
    return any(text_label_file(files, key) for key in files.images) and not is_in_yolo_layout(files)


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    source, description = _description(files)
    names = _names(files, source, description.get("names"))
    reading.classes, reading.normalised = list(names.values()), True
    reading.synthetic = description.get("synthetic") == "true"
    label_files = {key: text_label_file(files, key) for key in files.images}
    has_polygons = cache(lambda: _has_polygons(files, filter(None, label_files.values())))
    parse = partial(_label, names, "kpt_shape" in description, has_polygons)
    parse_ignored = partial(_label, {ANY_CLASS: DONT_CARE, **names}, False, has_polygons, ignored=True)

    def parse_marked(row: list[str]) -> Label:
        if row[1:] and row[-1] == DIFFICULT_MARK:
            return parse_ignored(row[:-1])._replace(difficult=True)
        return parse_ignored(row)

    def read_sheet(key: str) -> Sheet[Any]:
        sheet = text_sheet(key, files.lines(key, MOST_BYTES_FOR_ONE_IMAGE), parse)
        regions = swap_folder(key, "labels", IGNORED_FOLDER)
        if regions == key or regions not in files.stamps:
            return sheet
        return _joined(sheet, text_sheet(regions, files.lines(regions, MOST_BYTES_FOR_ONE_IMAGE), parse_marked))

    return pair_up(files, reading, label_files, ".txt", read_sheet, _listed(files, source, description, reading))


def _is_surely_polygon(values: list[float]) -> bool:
    """Six values are a triangle, or a box with a score and a track's id. Only an id must be a whole number."""
    if len(values) == 6:
        return not any(value.is_integer() for value in values[4:])
    return len(values) >= 8 and len(values) % 2 == 0


def _has_polygons(files: Files, sources: Iterable[str]) -> bool:
    for key in sources:
        with suppress(LabelError):  # reported in the file's own turn
            rows = (numbers(fields(line)) for _, line in files.lines(key, MOST_BYTES_FOR_ONE_IMAGE))
            if any(_is_surely_polygon(row[1:]) for row in rows):
                return True
    return False


def _label(
    names: dict[float, str],
    has_keypoints: bool,
    has_polygons: Callable[[], bool],
    row: list[str],
    ignored: bool = False,
) -> Label:
    number, *values = numbers(row)
    if has_keypoints:
        values = values[:4]
    if len(values) == 4:
        x, y, width, height = values
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif _is_surely_polygon(values) or (len(values) == 6 and has_polygons()):
        box = enclosing(values)
    elif len(values) == 6:
        raise LabelError("this row has 7 fields: a triangle, or a box with a score and a track. Write it as a box of 5")
    else:
        raise LabelError(f"a YOLO row is 'class x y width height', and this one has {len(row)} fields")
    if max(values) > _LARGEST_FRACTION:
        raise LabelError(f"{max(values):g} looks like pixels; YOLO boxes are fractions of the image, 0 to 1")
    if number not in names:
        raise LabelError(f"class {number:g} has no name; the names cover {min(names)} to {max(names)}")
    return Label(names[number], box, ignored)


def _joined(*sheets: Sheet[Line]) -> Sheet[tuple[Sheet[Line], Line]]:
    rows = [(sheet, line) for sheet in sheets for line in sheet.rows]
    return Sheet(rows, lambda row: row[0].parse(row[1]), lambda row: row[0].where(row[1]))


def _description(files: Files) -> tuple[str, dict[str, Any]]:
    """The YAML file that describes the dataset and what it says, or nothing."""
    candidates = [key for key in files.ending(".yaml", ".yml") if "/" not in key]
    if chosen := files.description or files.find("data.yaml"):
        candidates = [chosen]
    found = {}
    for key in candidates:
        try:
            # Every value stays text, so that classes called `no` or `007` keep their names.
            content = yaml.load(files.read(key, _MOST_YAML_BYTES), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise DataError(f"{key}: not valid YAML: {' '.join(str(error).split())}") from error
        if isinstance(content, dict) and content.keys() & {"names", "train"}:
            found[key] = content
    if len(found) > 1:
        raise DataError(f"{' and '.join(found)} each describe a dataset; give the path of one in place of the folder")
    return next(iter(found.items()), ("", {}))


def _names(files: Files, source: str, listed: object) -> dict[float, str]:
    if listed is None:
        lists = [
            *files.ending(".names", ".labels"),
            *(key for key in files.ending(".txt") if stem(key).lower() == "classes"),
        ]
        readings = {tuple(line for _, line in files.lines(key)) for key in lists}
        if not readings and (nested := files.ending("/data.yaml")):
            raise DataError(f"{files.store.address} is no dataset itself; give {files.store.locate(nested[0])}")
        if not readings:
            raise DataError(f"{files.store.address} names no classes: add data.yaml, classes.txt or a .names file")
        if len(readings) > 1:
            raise DataError(f"{', '.join(lists)} name different classes; keep one")
        source, listed = lists[0], list(readings.pop())
    if isinstance(listed, list):
        listed = {str(number): name for number, name in enumerate(listed)}
    if (
        isinstance(listed, dict)
        and listed
        and all(k.isdecimal() and len(k) < 10 and isinstance(v, str) and v for k, v in listed.items())
    ):
        return dict(sorted((int(number), name) for number, name in listed.items()))
    raise DataError(f"{source}: the class names must be a list, or a map from numbers to names")


def _listed(files: Files, source: str, description: dict[str, Any], reading: Reading) -> dict[str, set[str]]:
    places = description or {without_suffix(key): key for key in files.ending(".txt")}
    root = description["path"] if isinstance(description.get("path"), str) else ""
    found = []
    for word, paths in places.items():
        if (split := split_name(word)) is None or paths in ("", "null", "~"):
            continue
        for path in paths if isinstance(paths, list) else [paths]:
            if not isinstance(path, str):
                raise DataError(f"{source}: '{word}' must be a path or a list of paths")
            whole = f"{root}/{path}"
            found.append(_Place(word, split, path, path_parts(fold(whole)), *_images_at(files, whole, split, reading)))
    members: dict[str, set[str]] = {}
    for place in found:
        if place.images and not any(_swallows(place, other) for other in found):
            members.setdefault(place.split, set()).update(place.images)
        elif place.split == "test":  # exports name a test folder even when they hold none
            reading.note("listed image missing", source or place.path, f"no images at '{place.path}'")
        else:
            advice = f". It says they are under '{root}': move it there" if root else ""
            lack = f"no images for '{place.word}' at '{place.path}'"
            raise DataError(f"{source or place.path}: {lack} in {files.store.address}{advice}")
    if members.get("test") == members.get("val"):
        members.pop("test", None)
    if "train" in members and members["train"] == members.get("val"):
        reading.note("image in two splits", source, "train and val are the same images; split afresh")
        del members["val"]
    return members


def _swallows(place: _Place, other: _Place) -> bool:
    """Whether a guess took another split's folder, as `images` would for a missing `../test_set/images`."""
    is_written_so = other.parts[: len(place.parts)] == place.parts
    if not place.is_guess or is_written_so or other.split == place.split or not other.images:
        return False
    if place.images == other.images:
        return _PRECEDENCE.index(place.split) > _PRECEDENCE.index(other.split)
    # A list may pick images from the train folder.
    return place.images > other.images and not (place.split == "train" and other.path.lower().endswith(".txt"))


def _images_at(files: Files, path: str, split: str, reading: Reading) -> tuple[set[str], bool]:
    """The images in a folder or in a text file of paths, and whether the folder is a guess."""

    def find(line: str) -> list[str]:
        return [key] if (key := files.find(*_likely_places(line))) else []

    for dropped, tail in enumerate(_likely_places(path)):
        if tail.lower().endswith(".txt") and (listing := files.find(tail)):
            return read_split_list(files, reading, listing, split, find), False
        if keys := set(files.images_under(f"{tail}/" if tail else "")):
            return keys, dropped > 0
    return set(), False


def _likely_places(path: str) -> Iterator[str]:
    """Ever shorter ends of a path, which was often written on another machine. None can leave the dataset."""
    for tail in tails(path) or [""]:
        yield tail
        if tail.count("/") == 1 and split_name(tail.partition("/")[0]) and not is_image(tail):
            return  # of test/images, images alone would be every split's
