"""CVAT's XML 1.1, "for images" and "for video"."""

import math
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from data_connectors.errors import LabelError
from data_connectors.formats.common import (
    Box,
    Label,
    LabelledImage,
    Reading,
    Sheet,
    corner_and_size,
    enclosing,
    number,
    numbers,
    stated_size,
    whole_number,
)
from data_connectors.formats.files import MAX_BYTES_FOR_MANY_IMAGES, Files
from data_connectors.formats.names import ImageFinder
from data_connectors.formats.sequences import match_frames
from data_connectors.formats.xml_file import XmlFile, attribute, starting_with
from data_connectors.paths import folder_of, split_in_words, split_of_folder, stem

LAYOUT = "an XML file that starts with <annotations>"
UNREAD = "track ids, attributes, and shapes beyond their boxes"

_SHAPES_WITH_AREA = ("box", "polygon", "ellipse", "mask")


class _Sighting(NamedTuple):
    """A track in one frame: `fraction` of the way from one of its shapes to the next."""

    track: Element
    shape: Element
    following: Element
    fraction: float


def recognise(files: Files) -> bool:
    return bool(starting_with(files, "annotations"))


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    for source in starting_with(files, "annotations"):
        try:
            xml = XmlFile(source, files.read(source, MAX_BYTES_FOR_MANY_IMAGES), "annotations")
        except LabelError as error:
            reading.refuse(error)
            continue
        reading.classes += (name.text for name in xml.root.iterfind("meta/*/labels/label/name") if name.text)
        split = split_in_words(xml.root.findtext("meta/*/subset", "")) or split_of_folder(source)
        split = split or split_in_words(stem(source))
        if xml.root.find("image") is None:
            yield from _video(files, reading, xml, split)
        elif xml.root.find("track") is None:
            yield from _images(files, reading, xml, split)
        else:
            reading.refuse(LabelError("it mixes <image> and <track>; export it for images or for video", source))


def _images(files: Files, reading: Reading, xml: XmlFile, file_split: str | None) -> Iterator[LabelledImage]:
    def path(image: Element) -> str:
        return f"{image.get('subset', '')}/{image.get('name', '')}"  # a project has a folder for each subset

    images = xml.root.findall("image")
    finder = ImageFinder(files, xml.key, map(path, images))
    for image in images:
        split = split_in_words(image.get("subset", "")) or file_split
        try:
            attribute(image, "name")
            key = finder.key(path(image), split)
        except LabelError as error:
            reading.refuse(error, xml.where(image))
            continue
        size = stated_size(image.get("width"), image.get("height"))
        sheet = Sheet(_with_area(image, xml, reading), _label, xml.where, size)
        yield LabelledImage(key, xml.key, sheet, split or split_of_folder(key))


def _video(files: Files, reading: Reading, xml: XmlFile, split: str | None) -> Iterator[LabelledImage]:
    images = files.images_under(files.nearest_image_folder(xml.key))
    if len(xml.root.findall("meta/project/tasks/task")) > 1 or len(set(map(folder_of, images))) > 1:
        cause = "tracks do not name their images, and there are several videos here"
        reading.refuse(LabelError(f"{cause}. Give each task a folder of its own, or export for images", xml.key))
        return
    tracks = {}
    for track in xml.root.findall("track"):
        try:
            shapes = {whole_number(attribute(shape, "frame")): shape for shape in _with_area(track, xml, reading)}
        except LabelError as error:
            reading.refuse(error, xml.where(track))
        else:
            tracks[track] = shapes
    labelled = {frame for shapes in tracks.values() for frame, shape in shapes.items() if shape.get("outside") != "1"}
    frames = match_frames(reading, xml.key, images, labelled, split, first=0, stated=_stated_frames(xml))
    present = list(frames)
    sightings: dict[int, list[_Sighting]] = defaultdict(list)
    for track, shapes in tracks.items():
        marks = sorted(shapes)
        # As in CVAT, the last shape lasts to the end unless it is outside.
        for start, stop in pairwise([*marks, max(present[-1:] + marks, default=0) + 1]):
            shape, following = shapes[start], shapes.get(stop, shapes[start])
            if shape.get("outside") != "1":
                # CVAT exports every frame; a file made for import may hold only the key frames.
                for frame in (start, *present[bisect_left(present, start + 1) : bisect_left(present, stop)]):
                    sightings[frame].append(_Sighting(track, shape, following, (frame - start) / (stop - start)))
    size = stated_size(*(xml.root.findtext(f"meta//original_size/{side}") for side in ("width", "height")))
    for frame, key in frames.items():
        sheet = Sheet(sightings.get(frame, ()), _tracked_label, lambda row: xml.where(row.shape), size)
        yield LabelledImage(key, xml.key, sheet, split, folder_of(key).rstrip("/") or stem(xml.key))


def _stated_frames(xml: XmlFile) -> range | None:
    """A task or a job may start late, and take every nth frame. Its tracks keep the video's numbers."""

    def setting(name: str) -> int:
        digits = re.search("[0-9]{1,12}", xml.root.findtext(f"meta//{name}", ""))
        return int(digits[0]) if digits else 0

    start, step = setting("start_frame"), setting("frame_filter") or 1
    return range(start, start + setting("size") * step, step) or None


def _with_area(parent: Element, xml: XmlFile, reading: Reading) -> list[Element]:
    for shape in parent:
        if shape.tag not in (*_SHAPES_WITH_AREA, "tag", "attribute"):
            reading.note("shape that is no box", xml.where(shape), f"<{shape.tag[:40]}> left out")
    return [shape for shape in parent if shape.tag in _SHAPES_WITH_AREA]


def _label(shape: Element) -> Label:
    return Label(attribute(shape, "label"), _box(shape))


def _tracked_label(row: _Sighting) -> Label:
    box = _box(row.shape)
    if row.fraction:
        x1, y1, x2, y2 = (old + row.fraction * (new - old) for old, new in zip(box, _box(row.following), strict=True))
        box = x1, y1, x2, y2
    return Label(attribute(row.track, "label"), box)


def _box(shape: Element) -> Box:
    """The upright box around a shape."""

    def values(*names: str) -> list[float]:
        return numbers([attribute(shape, name) for name in names])

    if shape.tag == "mask":
        return corner_and_size(values("left", "top", "width", "height"))
    if shape.tag == "polygon":
        points = numbers(attribute(shape, "points").strip(";").replace(";", ",").split(","))
        if len(points) % 2:
            raise LabelError("a polygon's points are written x,y;x,y")
        return enclosing(points)
    turn = math.radians(number(shape.get("rotation") or "0"))
    cos, sin = abs(math.cos(turn)), abs(math.sin(turn))
    if shape.tag == "ellipse":
        x, y, rx, ry = values("cx", "cy", "rx", "ry")
        across, down = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
    else:
        x1, y1, x2, y2 = values("xtl", "ytl", "xbr", "ybr")
        if not turn:
            return x1, y1, x2, y2
        x, y, rx, ry = (x1 + x2) / 2, (y1 + y2) / 2, (x2 - x1) / 2, (y2 - y1) / 2
        across, down = rx * cos + ry * sin, rx * sin + ry * cos
    return x - across, y - down, x + across, y + down
