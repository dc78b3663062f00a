"""Pascal VOC: the devkit's layout, or XML files beside the images."""

import re
from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from data_connectors.errors import LabelError
from data_connectors.formats.common import Label, LabelledImage, Reading, Sheet, corners, stated_size
from data_connectors.formats.files import Files
from data_connectors.formats.pairs import pair_up
from data_connectors.formats.split_lists import SplitLists
from data_connectors.formats.xml_file import XmlFile, child
from data_connectors.paths import swap_folder, without_suffix

LAYOUT = "Annotations/NAME.xml, or NAME.xml beside the image"
UNREAD = "poses, parts and truncation"

_NOT_PHOTOGRAPHS = re.compile(r"(^|/)Segmentation(Class|Object)/")


def recognise(files: Files) -> bool:
    return any(_label_file(files, key) for key in files.images)


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    images = [key for key in files.images if not _NOT_PHOTOGRAPHS.search(key)]
    label_files = {key: _label_file(files, key) for key in images}
    members = SplitLists(files, reading, label_files).found()
    return pair_up(files, reading, label_files, ".xml", partial(_sheet, files), members)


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
