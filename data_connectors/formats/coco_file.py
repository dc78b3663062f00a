"""One COCO file. Its annotations stay undecoded until their image's turn, so masks never take up memory."""

import codecs
import math
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Raw, Struct
from msgspec.json import Decoder, encode

from data_connectors.dataset import class_key
from data_connectors.errors import LabelError
from data_connectors.formats.common import Label, LabelledImage, Reading, Sheet, stated_size
from data_connectors.formats.files import MAX_BYTES_FOR_MANY_IMAGES, Files
from data_connectors.formats.names import ImageFinder
from data_connectors.paths import split_in_words, split_of_folder, stem
from data_connectors.records import Indices

_Id = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[str, msgspec.Meta(max_length=256)]


class _Category(Struct):
    id: _Id
    name: str


class _Image(Struct, gc=False):
    id: _Id
    file_name: str
    width: float | None = None
    height: float | None = None
    video_id: _Id | None = None


class _Owner(Struct, gc=False):
    image_id: _Id


class _Annotation(Struct, gc=False):
    category_id: _Id
    bbox: tuple[float, float, float, float]
    id: _Id | None = None
    iscrowd: bool | int | None = None
    ignore: bool | int | None = None
    difficult: object = None  # converters from VOC write a number, a flag or text


class _Content(Struct):
    images: list[Raw]
    annotations: list[Raw]
    categories: list[_Category]
    info: object = None


# Not strict, because tools write numbers in quotes, and whole ones as 1.0.
_CONTENT = Decoder(_Content, strict=False)
_IMAGE = Decoder(_Image, strict=False)
_OWNER = Decoder(_Owner, strict=False)
_ANNOTATION = Decoder(_Annotation, strict=False)


class CocoFile:
    """Ids are matched as text, since one file may hold both 7 and "7"."""

    def __init__(self, files: Files, source: str, reading: Reading) -> None:
        self._files, self._source, self._reading = files, source, reading
        self._text = files.read(source, MAX_BYTES_FOR_MANY_IMAGES).removeprefix(codecs.BOM_UTF8)
        if self._text.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise LabelError("not UTF-8 text; save it as UTF-8", source)
        try:
            self._content = _decode(_CONTENT, self._text)
        except LabelError as error:
            raise LabelError(f"not COCO ground truth: {error}", source) from error
        info = self._content.info
        reading.synthetic |= isinstance(info, dict) and info.get("synthetic") is True
        self._names: dict[str, str] = {}
        for category in self._content.categories:
            if self._names.setdefault(str(category.id), category.name) != category.name:
                raise LabelError(f"two categories have the id {category.id!r}", source)
            reading.classes.append(category.name)
            # Of two with one name the later wins: Roboflow's first category is an unused parent of the others.
            reading.class_ids[class_key(category.name)] = category.id

    def images(self) -> Iterator[LabelledImage]:
        images = self._listed_images()
        annotations = self._annotations_of(images)
        split = split_in_words(stem(self._source)) or split_of_folder(self._source)
        finder = ImageFinder(self._files, self._source, (image.file_name for _, image in images.values()))
        for image_id, (raw, image) in images.items():
            try:
                key = finder.key(image.file_name, split)
            except LabelError as error:
                self._reading.refuse(error, self._where(raw))
                continue
            sheet = Sheet(annotations[image_id], self._label, self._where, stated_size(image.width, image.height))
            group = None if image.video_id is None else f"{stem(self._source)}: video {image.video_id}"
            yield LabelledImage(key, self._source, sheet, split or split_of_folder(key), group, encode(image.id))

    def _listed_images(self) -> dict[str, tuple[Raw, _Image]]:
        images: dict[str, tuple[Raw, _Image]] = {}
        for raw in self._content.images:
            try:
                image = _decode(_IMAGE, raw)
                if images.setdefault(str(image.id), (raw, image))[1] != image:
                    raise LabelError(f"two images have the id {image.id!r}")
            except LabelError as error:
                self._reading.refuse(error, self._where(raw))
        return images

    def _annotations_of(self, images: dict[str, tuple[Raw, _Image]]) -> dict[str, list[Raw]]:
        annotations: dict[str, list[Raw]] = {image_id: [] for image_id in images}
        for raw in self._content.annotations:
            try:
                image_id = str(_decode(_OWNER, raw).image_id)
            except LabelError as error:
                self._reading.refuse(error, self._where(raw))
                continue
            if image_id in annotations:
                annotations[image_id].append(raw)
            else:
                self._reading.note("label without image", self._where(raw), f"no image has the id {image_id}; dropped")
        return annotations

    def _label(self, raw: Raw) -> Label:
        item = _decode(_ANNOTATION, raw)
        if (name := self._names.get(str(item.category_id))) is None:
            raise LabelError(f"category_id {item.category_id!r} has no name: it is not among the categories")
        x, y, width, height = item.bbox
        if not math.isfinite(x + y + width + height):
            raise LabelError("its bbox holds something that is not a number")
        own_id = b"" if item.id is None else encode(item.id)
        ignored, difficult = bool(item.iscrowd or item.ignore), item.difficult in (1, "1")
        return Label(name, (x, y, x + width, y + height), ignored, own_id, difficult=ignored and difficult)

    def _where(self, raw: Raw) -> str:
        """`file:line:column`, as many files are one line. A Raw is a view of the text, so its address is its place."""
        offset = np.frombuffer(raw, np.uint8).ctypes.data - np.frombuffer(self._text, np.uint8).ctypes.data
        line = int(self._line_starts.searchsorted(offset, side="right"))
        return f"{self._source}:{line}:{offset - self._line_starts[line - 1] + 1}"

    @cached_property
    def _line_starts(self) -> Indices:
        return np.concatenate([[0], np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord("\n")) + 1])


def _decode[T](decoder: Decoder[T], content: bytes | Raw) -> T:
    try:
        return decoder.decode(content)
    except UnicodeDecodeError as error:
        raise LabelError("not UTF-8 text; save it as UTF-8") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise LabelError(str(error)) from error
