"""The YAML files that describe YOLO datasets."""

from collections import defaultdict
from typing import Any, NamedTuple

import yaml

from data_connectors.errors import DataError
from data_connectors.formats.class_lists import Names, contradict
from data_connectors.formats.files import Files
from data_connectors.paths import file_name, folder_of, stem

MAX_YAML_BYTES = 1 << 20
_NOTHING: tuple[object, ...] = (None, "", "null", "~", [], {})


class Description(NamedTuple):
    source: str
    root: str  # the folder that it describes
    content: dict[str, Any]
    names: Names


def read_descriptions(files: Files) -> list[Description]:
    """One for each folder that has any, the top one first. A folder may hold several exports."""
    by_folder: dict[str, list[Description]] = defaultdict(list)
    for key in files.ending(".yaml", ".yml"):
        is_passed_over = files.description and key != files.description and not folder_of(key)
        if not is_passed_over and (description := _read(files, key)):
            by_folder[folder_of(key)].append(description)
    by_root: dict[str, list[Description]] = defaultdict(list)
    for folder, found in by_folder.items():
        # One that lies aside, as in `configs`, yields to the dataset's own.
        if found[0].root == folder or found[0].root not in by_folder:
            by_root[found[0].root] += found
    return [_only_one(by_root[root]) for root in sorted(by_root)]


def _only_one(found: list[Description]) -> Description:
    usual = [item for item in found if _is_usual(item.source)] or found
    rivals = [item for item in found if contradict(item.names, usual[0].names)]
    if len(usual) > 1 or rivals:
        sources = " and ".join(item.source for item in [*usual, *rivals][:2])
        raise DataError(f"{sources} each describe a dataset; give the path of one in place of the folder")
    return usual[0]


def _is_usual(key: str) -> bool:
    return file_name(key).lower() == "data.yaml"


def _read(files: Files, key: str) -> Description | None:
    is_named = key == files.description or _is_usual(key)
    if not is_named and stem(key) in files.stems:
        return None  # a note on one image
    try:
        # Every value stays text, so that classes called `no` or `007` keep their names.
        content = yaml.load(files.read(key, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, DataError) as error:
        if not is_named and (folder_of(key) or files.find("data.yaml")):
            return None
        if isinstance(error, DataError):
            raise
        raise DataError(f"{key}: not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict):
        return None
    content = {word: value for word, value in content.items() if value not in _NOTHING}
    # Other files, such as a model's, have `nc` too.
    if not content.keys() & ({"names", "train", "val", "nc"} if is_named else {"names", "train"}):
        return None
    return Description(key, files.nearest_image_folder(key), content, _names(key, content.get("names", {})))


def _names(source: str, listed: object) -> Names:
    if isinstance(listed, list):
        listed = {str(number): name for number, name in enumerate(listed)}
    if isinstance(listed, dict) and all(
        key.isdecimal() and len(key) < 10 and isinstance(name, str) and name for key, name in listed.items()
    ):
        return dict(sorted((int(key), name) for key, name in listed.items()))
    raise DataError(f"{source}: the class names must be a list, or a map from numbers to names")
