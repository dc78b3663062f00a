"""YOLO: `data.yaml` with `images` and `labels` folders, or Darknet's text files beside the images."""

from collections.abc import Iterator
from typing import Any

import yaml

from data_connectors.dataset import Problem
from data_connectors.errors import DataError
from data_connectors.formats.common import (
    Files,
    Label,
    LabelledImage,
    Reading,
    assign_splits,
    file_name,
    numbers,
    split_name,
    split_of_folder,
    swap_folder,
    without_suffix,
)
from data_connectors.images import is_image

# A fraction may stray past the image's edge; a value beyond this is a count of pixels.
_LARGEST_FRACTION = 2.0


def recognise(files: Files) -> bool:
    return any(_label_file(files, key) for key in files.images)


def read(files: Files) -> Reading:
    source, description = _description(files)
    names = _names(files, source, description.get("names"))

    def read_image(key: str) -> LabelledImage:
        label_file = _label_file(files, key)
        labels = (
            [_label(*line, names, "kpt_shape" in description) for line in files.lines(label_file)]
            if label_file
            else None
        )
        return LabelledImage(key, labels, split_of_folder(key))

    reading = Reading(
        files.store.map(read_image, files.images),
        "labels/NAME.txt for images/NAME.jpg, or NAME.txt beside the image",
        classes=list(names.values()),
        normalised=True,
        synthetic=description.get("synthetic") == "true",
    )
    assign_splits(reading, _listed(files, source, description, reading.problems))
    return reading


def _label_file(files: Files, image: str) -> str | None:
    beside = f"{without_suffix(image)}.txt"
    return files.find(swap_folder(beside, "images", "labels"), beside, swap_folder(beside, "JPEGImages", "labels"))


def _label(where: str, line: str, names: dict[int, str], has_keypoints: bool) -> Label:
    number, *values = numbers(line.rstrip(",").split() or [line], where)
    if has_keypoints:
        values = values[:4]
    if len(values) == 4:
        x, y, width, height = values
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 8 and len(values) % 2 == 0:  # a polygon; 6 are more likely a box, a score and a track
        box = (min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    else:
        raise DataError(f"{where}: a YOLO row is 'class x y width height', and this one has {len(values) + 1} fields")
    if max(values) > _LARGEST_FRACTION:
        raise DataError(f"{where}: {max(values):g} looks like pixels; YOLO boxes are fractions of the image, 0 to 1")
    if number not in names:
        raise DataError(f"{where}: class {number:g} has no name; the names cover {min(names)} to {max(names)}")
    return Label(names[int(number)], box, where)


def _description(files: Files) -> tuple[str, dict[str, Any]]:
    """The YAML file that describes the dataset and what it says, or nothing."""
    candidates = [key for key in files.keys if key.lower().endswith((".yaml", ".yml")) and "/" not in key]
    if chosen := files.description or files.find("data.yaml"):
        candidates = [chosen]
    found = {}
    for key in candidates:
        try:
            # Every value stays text, so that classes called `no` or `007` keep their names.
            content = yaml.load(files.store.read(key), yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError) as error:
            raise DataError(f"{key}: not valid YAML: {' '.join(str(error).split())}") from error
        if isinstance(content, dict) and content.keys() & {"names", "train"}:
            found[key] = content
    if len(found) > 1:
        raise DataError(f"{' and '.join(found)} each describe a dataset; give the path of one in place of the folder")
    return next(iter(found.items()), ("", {}))


def _names(files: Files, source: str, listed: object) -> dict[int, str]:
    if listed is None:
        lists = [key for key in files.keys if key.lower().endswith(".names") or file_name(key).lower() == "classes.txt"]
        readings = {tuple(line for _, line in files.lines(key)) for key in lists}
        if not readings and (nested := [key for key in files.keys if key.lower().endswith("/data.yaml")]):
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
        and all(k.isdecimal() and isinstance(v, str) and v for k, v in listed.items())
    ):
        return dict(sorted((int(number), name) for number, name in listed.items()))
    raise DataError(f"{source}: the class names must be a list, or a map from numbers to names")


def _listed(files: Files, source: str, description: dict[str, Any], problems: list[Problem]) -> dict[str, set[str]]:
    places = description or {without_suffix(key): key for key in files.keys if key.lower().endswith(".txt")}
    root = description["path"] if isinstance(description.get("path"), str) else ""
    members: dict[str, set[str]] = {}
    for word, paths in places.items():
        if (split := split_name(word)) is None or paths in ("", "null", "~"):
            continue
        for path in paths if isinstance(paths, list) else [paths]:
            if not isinstance(path, str):
                raise DataError(f"{source}: '{word}' must be a path or a list of paths")
            keys = _images_at(files, f"{root}/{path}", problems)
            if keys:
                members.setdefault(split, set()).update(keys)
            elif split == "test":  # exports name a test folder even when they hold none
                problems.append(Problem("listed image missing", source or path, f"no images at '{path}'"))
            else:
                advice = f". It says they are under '{root}': move it there" if root else ""
                raise DataError(
                    f"{source or path}: no images for '{word}' at '{path}' in {files.store.address}{advice}"
                )
    if members.get("test") == members.get("val"):
        members.pop("test", None)
    if "train" in members and members["train"] == members.get("val"):
        problems.append(Problem("image in two splits", source, "train and val are the same images; split afresh"))
        del members["val"]
    return members


def _images_at(files: Files, path: str, problems: list[Problem]) -> set[str]:
    """The images in a folder, or in a text file of paths."""
    for tail in _tails(path):
        if tail.lower().endswith(".txt") and (listing := files.find(tail)):
            keys = set()
            for where, line in files.lines(listing):
                if key := files.find(*_tails(line)):
                    keys.add(key)
                else:
                    problems.append(Problem("listed image missing", where, f"no image at '{line}'"))
            return keys
        folder = f"{tail}/".casefold() if tail else ""
        if keys := {key for key in files.images if key.casefold().startswith(folder)}:
            return keys
    return set()


def _tails(path: str) -> Iterator[str]:
    """Ever shorter ends of a path, which was often written on another machine. None can leave the dataset."""
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]
    for start in range(max(len(parts), 1)):
        yield "/".join(parts[start:])
        if len(parts) - start == 2 and split_name(parts[start]) and not is_image(parts[-1]):
            return  # of test/images, images alone would be every split's
