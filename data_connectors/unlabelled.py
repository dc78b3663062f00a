"""Which images without labels are background, and which were never labelled in this format."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy

from data_connectors.cleaning import CleanImage, by_split, some_of
from data_connectors.errors import LabelError
from data_connectors.formats import FORMATS
from data_connectors.formats.common import Reading, Sheet
from data_connectors.formats.files import Files
from data_connectors.paths import fold, folder_of, split_of_folder, without_layout, without_suffix
from data_connectors.problems import Problem

_OPTIONAL_SPLITS = ("test", "unlisted")
_BACKGROUND_FOLDER = re.compile(r"(?<![a-z])(backgrounds?|bg|negatives?|neg|empty)(?![a-z])", re.IGNORECASE)
_LABEL_FOLDERS = re.compile(r"(?<![^/])[^/]*(label|annotation|xml|json|yolo|voc)[^/]*/")


def with_labels(files: Files, format: str, images: Sequence[CleanImage], reading: Reading) -> list[CleanImage]:
    """A few images without a label file are background. Where most lack one, the labels are lost, not empty."""
    splits, left_out = by_split(images), set[str]()
    elsewhere = _labelled_otherwise(files, format, images)
    labelled_folders = {folder_of(image.key) for image in images if image.source}
    for split, members in splits.items():
        bare = [image.key for image in members if image.source is None]
        is_optional = split in _OPTIONAL_SPLITS and len(splits) > 1
        unlabelled = {key for key in bare if _is_in_unlabelled_folder(key, labelled_folders)}
        labelled = len(members) - len(bare)
        if is_optional and (not labelled or len(bare) - len(unlabelled) > labelled):
            reading.note("unlabelled split", str(split), f"{len(bare)} images have no labels; left out")
            left_out.update(image.key for image in members)
        elif is_optional or len(bare) <= labelled:
            left_out |= _sort_out(bare, elsewhere, unlabelled, reading)
        else:
            other = next((elsewhere[key] for key in bare if key in elsewhere), None)
            advice = f"Some are labelled in {other}" if other else "Give an image without objects an empty label file"
            lack = f"{some_of(len(bare), len(members), split)} have no label file"
            detail = f"{lack}. Looked for {FORMATS[format].LAYOUT}. {advice}"
            reading.problems.append(Problem("labels missing", files.store.address, detail, fatal=True))
    if len(splits) > 1:
        left_out |= _withheld(splits.get("test", []), reading)
    return [image for image in images if image.key not in left_out]


def _is_in_unlabelled_folder(key: str, labelled_folders: set[str]) -> bool:
    return folder_of(key) not in labelled_folders and not _BACKGROUND_FOLDER.search(folder_of(key))


def _sort_out(bare: Sequence[str], elsewhere: dict[str, str], unlabelled: set[str], reading: Reading) -> set[str]:
    """Say what becomes of each image without a label file, and return those that are left out."""
    folders: dict[str, int] = defaultdict(int)
    for key in bare:
        if key in elsewhere:
            reading.note("labels in another format", key, f"it is labelled in {elsewhere[key]}; left out")
        elif key in unlabelled:
            folders[folder_of(key)] += 1
        else:
            reading.note("no label file", key, "used as background")
    for folder, count in folders.items():
        reading.note("folder without labels", folder or "./", f"{count} images; not used")
    return {key for key in bare if key in elsewhere or key in unlabelled}


def _withheld(test: Sequence[CleanImage], reading: Reading) -> set[str]:
    """A benchmark's file may list its test images, and keep their boxes secret."""
    by_source = defaultdict(list)
    for image in test:
        by_source[image.source].append(image)
    left_out: set[str] = set()
    for source, members in by_source.items():
        if source and len(members) > 1 and not any(image.names for image in members):
            reading.note("unlabelled split", source, f"it has no box for any of its {len(members)} images; left out")
            left_out.update(image.key for image in members)
    return left_out


def _labelled_otherwise(files: Files, format: str, images: Sequence[CleanImage]) -> dict[str, str]:
    """For images without a label file, the file of another format that labels them."""
    if not (bare := {image.key for image in images if image.source is None}):
        return {}
    used = {image.source for image in images}
    others = (key for key in files.ending(".xml", ".txt", ".json") if key not in used and files.size(key))
    by_name = {_place(key): key for key in others}
    found = {key: by_name[_place(key)] for key in bare if _place(key) in by_name}
    whole = copy(files)
    whole.description = None
    for name in ("coco", "cvat"):
        with suppress(LabelError):  # not a label file after all
            for image in FORMATS[name].read(whole, Reading()):
                if image.key in bare and isinstance(image.sheet, Sheet) and list(image.sheet.rows):
                    found[image.key] = str(image.source)
    return found


def _place(key: str) -> tuple[str | None, str]:
    """What the paths of an image and of its label file have in common."""
    return split_of_folder(key), without_suffix(without_layout(_LABEL_FOLDERS.sub("", fold(key))))
