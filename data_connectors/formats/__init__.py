"""Label formats, one module each."""

from collections.abc import Iterator
from typing import Protocol

from data_connectors.errors import DataError
from data_connectors.formats import bit_vehicle, coco, cvat, detrac, kitti, mot, visdrone, voc, yolo
from data_connectors.formats.common import LabelledImage, Reading
from data_connectors.formats.files import Files
from data_connectors.images import SUFFIXES


class Format(Protocol):
    LAYOUT: str  # where its labels are looked for
    UNREAD: str  # what its files may hold besides boxes and classes

    def recognise(self, files: Files) -> bool: ...
    def read(self, files: Files, reading: Reading) -> Iterator[LabelledImage]: ...


FORMATS: dict[str, Format] = {
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "kitti": kitti,
    "visdrone": visdrone,
    "ua-detrac": detrac,
    "bit-vehicle": bit_vehicle,
    "cvat": cvat,
    "mot": mot,
}

_DESCRIBED_BY = {"yaml": ["yolo"], "yml": ["yolo"], "json": ["coco"], "mat": ["bit-vehicle"]}


def recognise(files: Files) -> str:
    """Name the one format that the files are in, or say why there is none."""
    address = files.store.address
    if files.description:
        suffix = files.description.rpartition(".")[2].lower()
        matches = _DESCRIBED_BY.get(suffix) or [
            name for name in ("cvat", "ua-detrac") if FORMATS[name].recognise(files)
        ]
        if not matches:
            raise DataError(f"{files.description} is neither CVAT nor UA-DETRAC; for Pascal VOC, give the folder")
    else:
        matches = [name for name, format in FORMATS.items() if format.recognise(files)]
    if len(matches) > 1:
        raise DataError(f"{address} has labels in {' and '.join(matches)} form; choose with --format")
    if not matches and not files.images:
        raise DataError(f"{address} holds no images ({', '.join(SUFFIXES)})")
    if not matches:
        places = "".join(f"\n  {name}: {format.LAYOUT}" for name, format in FORMATS.items())
        raise DataError(f"found images but no labels in {address}. Looked for{places}")
    return matches[0]
