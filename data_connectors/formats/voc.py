"""Pascal VOC: the devkit's layout, or XML files beside the images."""

import re
from xml.etree import ElementTree

from data_connectors.dataset import Problem
from data_connectors.errors import DataError
from data_connectors.formats.common import (
    Files,
    Label,
    LabelledImage,
    Reading,
    assign_splits,
    corners,
    file_name,
    split_name,
    split_of_folder,
    swap_folder,
    without_suffix,
)

_SPLIT_LIST = re.compile(r"(|.*?/)(?:ImageSets/(?:Main/)?)?(\w+)\.txt", re.IGNORECASE)
_OTHER_TASKS = re.compile(r"ImageSets/(?!Main/).*/", re.IGNORECASE)
_NOT_PHOTOGRAPHS = re.compile(r"(^|/)Segmentation(Class|Object)/")


def recognise(files: Files) -> bool:
    return any(_label_file(files, key) for key in files.images)


def read(files: Files) -> Reading:
    def read_image(key: str) -> LabelledImage:
        label_file = _label_file(files, key)
        return LabelledImage(key, _parse(files, label_file) if label_file else None, split_of_folder(key))

    images = [key for key in files.images if not _NOT_PHOTOGRAPHS.search(key)]
    reading = Reading(files.store.map(read_image, images), "Annotations/NAME.xml, or NAME.xml beside the image")
    assign_splits(reading, _listed(files, images, reading.problems))
    return reading


def _label_file(files: Files, image: str) -> str | None:
    beside = f"{without_suffix(image)}.xml"
    moves = (("JPEGImages", "Annotations"), ("images", "Annotations"), ("images", "labels"))
    return files.find(beside, *(swap_folder(beside, *move) for move in moves))


def _parse(files: Files, key: str) -> list[Label]:
    content = files.store.read(key).strip()
    if not content:
        return []
    try:
        root = ElementTree.fromstring(content)
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DataError(f"{key}: not well-formed XML: {error}") from error
    if root.tag != "annotation":
        raise DataError(f"{key}: a Pascal VOC file starts with <annotation>, and this one with <{root.tag}>")
    return [_label(item, f"{key}, object {number}") for number, item in enumerate(root.findall("object"), 1)]


def _label(item: ElementTree.Element, where: str) -> Label:
    def text(path: str) -> str:
        if value := item.findtext(path, "").strip():
            return value
        raise DataError(f"{where}: it has no <{path}>")

    box = corners([text(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax")], where)
    return Label(text("name"), box, where, item.findtext("difficult", "").strip().lower() in ("1", "true"))


def _listed(files: Files, images: list[str], problems: list[Problem]) -> dict[str, set[str]]:
    by_stem = {without_suffix(key).casefold(): key for key in images}
    lists = [found for key in files.keys if (found := _SPLIT_LIST.fullmatch(key)) and not _OTHER_TASKS.search(key)]
    has_train = {found[1] for found in lists if split_name(found[2]) == "train"}
    members: dict[str, set[str]] = {}
    for found in lists:
        root, word = found.groups()
        split = "train" if word.lower() == "trainval" and root not in has_train else split_name(word)
        if split is None:
            continue
        for where, name in files.lines(found[0]):
            stems = (
                f"{root}{folder}{stem}"
                for folder in ("JPEGImages/", "images/", "")
                for stem in (name, without_suffix(name), without_suffix(file_name(name)))
            )
            if key := next(filter(None, (by_stem.get(stem.casefold()) for stem in stems)), None):
                members.setdefault(split, set()).add(key)
            else:
                problems.append(Problem("listed image missing", where, f"no image is called '{name}'"))
    return members
