"""BIT-Vehicle: MATLAB's `VehicleInfo.mat` beside the images."""

import io
from collections.abc import Iterator
from typing import Any

from data_connectors.errors import LabelError
from data_connectors.formats.common import Label, LabelledImage, Reading, Sheet, corners, stated_size
from data_connectors.formats.files import Files
from data_connectors.formats.names import ImageFinder
from data_connectors.paths import split_of_folder

LAYOUT = "VehicleInfo.mat"
UNREAD = ""

MAX_BYTES = 256 << 20
_SIDES = ("left", "top", "right", "bottom")


def recognise(files: Files) -> bool:
    return bool(_sources(files))


def read(files: Files, reading: Reading) -> Iterator[LabelledImage]:
    for source in _sources(files):
        entries = _entries(files, source)
        finder = ImageFinder(files, source, (entry["name"] for entry in entries))
        for number, entry in enumerate(entries, 1):
            where = f"{source}, VehicleInfo({number})"
            try:
                key = finder.key(entry["name"], split_of_folder(source))
            except LabelError as error:
                reading.refuse(error, where)
            else:
                yield LabelledImage(key, source, _sheet(entry, where), split_of_folder(key))


def _sources(files: Files) -> list[str]:
    return [files.description] if files.description else files.ending("vehicleinfo.mat")


def _entries(files: Files, source: str) -> list[dict[str, Any]]:
    from scipy.io import loadmat  # slow to import

    content = io.BytesIO(files.read(source, MAX_BYTES))
    try:
        entries = _structs(loadmat(content, simplify_cells=True, variable_names=["VehicleInfo"]).get("VehicleInfo"))
    except Exception as error:  # SciPy meets a damaged file with errors of a dozen kinds
        raise LabelError(f"not a whole MATLAB file of version 7 or earlier: {error}", source) from error
    if not entries or not all(isinstance(entry.get("name"), str) and "vehicles" in entry for entry in entries):
        raise LabelError("it should hold VehicleInfo, a struct array with the fields name and vehicles", source)
    return entries


def _sheet(entry: dict[str, Any], where: str) -> Sheet[tuple[int, dict[str, Any]]]:
    return Sheet(
        list(enumerate(_structs(entry["vehicles"]), 1)),
        lambda row: _label(row[1]),
        lambda row: f"{where}.vehicles({row[0]})",
        stated_size(entry.get("width"), entry.get("height")),
    )


def _structs(value: object) -> list[dict[str, Any]]:
    """MATLAB does not tell one struct from an array of one."""
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]


def _label(vehicle: dict[str, Any]) -> Label:
    if not (isinstance(vehicle.get("category"), str) and vehicle.keys() >= set(_SIDES)):
        raise LabelError("a vehicle needs left, top, right, bottom and the name of its category")
    return Label(vehicle["category"], corners([str(vehicle[side]) for side in _SIDES]))
