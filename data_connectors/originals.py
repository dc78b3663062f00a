"""Which images were made from another, by their names: `img7_flip.jpg` and `img7_aug0.jpg` come from `img7.jpg`."""

import re
from collections import Counter
from collections.abc import Sequence

from data_connectors.paths import file_name, folder_of, without_layout, without_suffix

MAX_COPIES = 32  # more images with one name and a suffix are the frames of a video

_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|(?:[hv]|horizontal_?|vertical_?)?flip(?:ped|lr|ud|_?[hv])?|mirror(?:ed)?"
    r"|rot(?:ated?|ation)?|copy|orig(?:inal)?)"
)
# Words that may also describe a video, as in `cam1_dark_007`, count only at the very end.
_LOOK = (
    r"(?:blur(?:red)?|bright(?:er|ness)?|dark(?:er)?|nois[ey]|gr[ae]y(?:scale)?|contrast|crop(?:ped)?|hsv|gamma"
    r"|(?:shear|zoom|shift|sharpen|jitter)(?:ed)?|(?:scale|resize|translate)d?|cutout)"
)
_SUFFIX = re.compile(rf"(?:[ _.-]+|(?<=[0-9]))(?:{_CHANGE}(?:[ _-]{{0,2}}[0-9]+)?|{_LOOK}[0-9]*)$", re.IGNORECASE)
_PREFIX = re.compile(rf"^{_CHANGE}(?:[0-9]+|_[0-9]+(?=_[a-z].*[0-9])| of)?[ _-]+", re.IGNORECASE)
_FOLDER = re.compile(rf"(?<![^/]){_CHANGE}s?[0-9]*/", re.IGNORECASE)
_BREAK = re.compile(r"[ _.(-]+|(?<=[0-9])(?=[A-Za-z])")


def plain_name(key: str) -> str:
    """The path less its layout folders, its suffix, and the hash that Roboflow appends."""
    path = without_layout(key)
    return folder_of(path) + (without_suffix(file_name(path)).partition(".rf.")[0] or file_name(path))


def original_names(names: Sequence[str]) -> list[str]:
    """For each plain name, that of the image it was made from. The original itself need not be there."""
    known = set(names)
    found = {name: _extended(_without_changes(name, known), known) for name in known}
    copies = Counter(found.values())
    return [found[name] if copies[found[name]] <= MAX_COPIES else name for name in names]


def _without_changes(path: str, known: set[str]) -> str:
    folder, name = _FOLDER.sub("", folder_of(path)), file_name(path)
    while (shorter := _PREFIX.sub("", _SUFFIX.sub("", name))) != name:
        ends_in_number = re.search(r"[ _-][0-9]+$", name)
        if ends_in_number and folder + shorter not in known and not any(map(str.isdigit, shorter)):
            break  # `junction_aug_12` is more likely a frame from August
        name = shorter
    return folder + name


def _extended(path: str, known: set[str]) -> str:
    """The image whose whole name this one's starts with, if that has a number; else itself."""
    folder, name = folder_of(path), file_name(path)
    starts = (name[: found.start()] for found in _BREAK.finditer(name))
    return next((folder + start for start in starts if start[-1:].isdigit() and folder + start in known), path)
