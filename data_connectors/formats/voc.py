"""Pascal VOC: the devkit's layout, or XML files beside the images."""

import re
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from data_connectors.errors import LabelError
from data_connectors.formats.common import Label, LabelledImage, Reading, Sheet, corners, stated_size
from data_connectors.formats.files import Files
from data_connectors.formats.pairs import pair_up, read_split_list
from data_connectors.formats.xml_file import XmlFile, child
from data_connectors.paths import file_name, fold, split_name, swap_folder, without_suffix

LAYOUT = "Annotations/NAME.xml, or NAME.xml beside the image"
UNREAD = "poses, parts and truncation"

_SPLIT_LIST = re.compile(r"(|.*?/)(?:ImageSets/(?:Main/)?)?(\w+)\.txt", re.IGNORECASE)
_OTHER_TASKS = re.compile(r"ImageSets/(?!Main/).*/", re.IGNORECASE)
_NOT_PHOTOGRAPHS = re.compile(r"(^|/)Segmentation(Class|Object)/")


def recognise(files: Files) -> bool:
    return any(_label_file(files, key) for key in files.images)


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    images = [key for key in files.images if not _NOT_PHOTOGRAPHS.search(key)]
    label_files = {key: _label_file(files, key) for key in images}
    return pair_up(files, reading, label_files, ".xml", partial(_sheet, files), _listed(files, images, reading))


def _label_file(files: Files, image: str) -> str | None:
    beside = f"{without_suffix(image)}.xml"
    moves = (("JPEGImages", "Annotations"), ("images", "Annotations"), ("images", "labels"))
    return files.find(beside, *(swap_folder(beside, *move) for move in moves))


def _sheet(files: Files, key: str) -> Sheet[Element]:
    content = files.read(key)
    xml = XmlFile(key, content if content.strip() else b"<annotation/>", "annotation")
    size = xml.root.find("size")
    stated = None if size is None else stated_size(size.findtext("width"), size.findtext("height"))
    return Sheet(xml.root.iter("object"), _label, xml.where, stated)


def _label(item: Element) -> Label:
    side = child(item, "bndbox").findtext
    sides = side("xmin", ""), side("ymin", ""), side("xmax", ""), side("ymax", "")
    if not all(sides):
        raise LabelError("<bndbox> needs <xmin>, <ymin>, <xmax> and <ymax>")
    difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
    return Label(item.findtext("name", ""), corners(sides), ignored=difficult, difficult=difficult)


def _listed(files: Files, images: list[str], reading: Reading) -> dict[str, set[str]]:
    by_stem = {fold(without_suffix(key)): key for key in images}

    def find(root: str, name: str) -> list[str]:
        file = file_name(name.replace("\\", "/"))
        paths = (
            fold(f"{root}{folder}{bare}")
            for folder in ("JPEGImages/", "images/", "")
            for bare in (name, without_suffix(name), without_suffix(file), file)
        )
        return [by_stem[path] for path in paths if path in by_stem][:1]

    texts = [key for key in files.ending(".txt") if not _OTHER_TASKS.search(key)]
    lists = [found for key in texts if (found := _SPLIT_LIST.fullmatch(key))]
    has_train = {found[1] for found in lists if split_name(found[2]) == "train"}
    members: dict[str, set[str]] = {}
    for found in lists:
        root, word = found.groups()
        split = "train" if word.lower() == "trainval" and root not in has_train else split_name(word)
        if split and (listed := read_split_list(files, reading, found[0], split, partial(find, root))):
            members.setdefault(split, set()).update(listed)
    return members
