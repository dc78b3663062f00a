"""UA-DETRAC: one XML file for each sequence, and a folder of frames with the sequence's name."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from data_connectors.errors import LabelError
from data_connectors.formats.common import (
    DONT_CARE,
    Label,
    LabelledImage,
    Reading,
    Sheet,
    corner_and_size,
    numbers,
    whole_number,
)
from data_connectors.formats.files import MAX_BYTES_FOR_MANY_IMAGES, Files
from data_connectors.formats.sequences import match_frames
from data_connectors.formats.xml_file import XmlFile, attribute, child, starting_with
from data_connectors.paths import file_name, folder_of, split_in_words, stem

LAYOUT = "an XML file that starts with <sequence>, and a folder of that sequence's name"
UNREAD = "track ids, weather, speed, truncation and occlusion"


def recognise(files: Files) -> bool:
    return bool(starting_with(files, "sequence"))


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    by_folder: dict[str, list[str]] = defaultdict(list)
    for key in files.images:
        by_folder[file_name(folder_of(key)[:-1]).casefold()].append(key)
    for source in starting_with(files, "sequence"):
        try:
            xml = XmlFile(source, files.read(source, MAX_BYTES_FOR_MANY_IMAGES), "sequence")
            name = xml.root.get("name", "").strip() or stem(source)
            images = by_folder.get(name.casefold()) or by_folder.get(stem(source).casefold(), [])
            if len(folders := sorted(set(map(folder_of, images)))) > 1:
                raise LabelError(f"its frames could be in {folders[0]} or {folders[1]}; keep one")
        except LabelError as error:
            reading.refuse(error, source)
        else:
            yield from _frames(xml, images, reading)


def _frames(xml: XmlFile, images: list[str], reading: Reading) -> Iterator[LabelledImage]:
    targets: dict[int, list[Element]] = defaultdict(list)
    for frame in xml.root.iter("frame"):
        try:
            targets[whole_number(attribute(frame, "num"))] += frame.iter("target")
        except LabelError as error:
            reading.refuse(error, xml.where(frame))
    split = split_in_words(folder_of(xml.key)) or split_in_words(folder_of(images[0]) if images else "")
    frames = match_frames(reading, xml.key, images, targets, split, first=1)
    if unlisted := len(frames.keys() - targets.keys()):
        reading.note("frames without labels", xml.key, f"{unlisted} frames are not in it; used as background")
    regions = xml.root.findall("ignored_region/box")
    for number, key in frames.items():
        sheet = Sheet([*targets.get(number, ()), *regions], _label, xml.where)
        yield LabelledImage(key, xml.key, sheet, split, file_name(folder_of(key)[:-1]))


def _label(item: Element) -> Label:
    is_region = item.tag == "box"
    box = item if is_region else child(item, "box")
    name = DONT_CARE if is_region else attribute(child(item, "attribute"), "vehicle_type")
    return Label(name, corner_and_size(numbers([attribute(box, side) for side in ("left", "top", "width", "height")])))
