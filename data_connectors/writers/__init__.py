"""Write a dataset in another format, with copies of its images."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from data_connectors.dataset import Dataset
from data_connectors.errors import DataError
from data_connectors.formats import FORMATS
from data_connectors.groups import GROUPS_FILE, groups_file
from data_connectors.paths import without_layout
from data_connectors.records import strings, texts
from data_connectors.storage import Store
from data_connectors.unfinished import MARKER, unfinished
from data_connectors.writers import coco, yolo

# Each is given the dataset under its new keys, and returns what the user should know of the result.
WRITERS: dict[str, Callable[[Dataset, Store], list[str]]] = {"coco": coco.write, "yolo": yolo.write}

_UNWRITABLE = re.compile(r"[\x00-\x1f\\\ud800-\udfff]")  # control characters, backslashes, bytes that are not UTF-8


def require_writable(format: str, out: Store) -> None:
    """Refuse an unknown format, or a folder that holds anything but an unfinished conversion."""
    if format not in WRITERS:
        raise DataError(f"cannot write '{format}'; choose {' or '.join(WRITERS)}")
    if not (out.is_empty() or out.exists(MARKER)):
        raise DataError(f"{out.address} already holds files; convert into an empty folder")


def write_dataset(dataset: Dataset, format: str, out: Store) -> list[str]:
    """Returns remarks on everything that the copy lacks or holds differently."""
    require_writable(format, out)
    if out.locate("").startswith(dataset.store.locate("")):
        raise DataError(f"{out.address} is inside the dataset, which would then hold its images twice")
    if not dataset.classes:
        raise DataError(f"{dataset.store.address} has no classes to write")
    old_keys = strings(dataset.columns.keys)
    if odd := next((key for key in old_keys if _UNWRITABLE.search(key)), None):
        raise DataError(f"a label file cannot hold the name {odd!r}; rename the image")
    names = _new_names(old_keys, strings(dataset.columns.splits))
    keys = [f"images/{name}" for name in names]
    with unfinished(out, f"convert to {format}: {dataset.fingerprint()}"):
        if dataset.has_images:
            copied = out.versions()  # each is written in one step, so one that is there is whole
            pairs = [(old, new) for old, new in zip(old_keys, keys, strict=True) if new not in copied]
            out.map(lambda pair: out.write(pair[1], dataset.store.read(pair[0])), pairs)
        out.write(GROUPS_FILE, groups_file(keys, strings(dataset.columns.groups)))
        remarks = WRITERS[format](replace(dataset, columns=replace(dataset.columns, keys=texts(keys))), out)

    if renamed := sum(new.partition("/")[2] != without_layout(old) for new, old in zip(names, old_keys, strict=True)):
        remarks.append(f"{renamed} images got a number after their name, which another image has too")
    if not dataset.has_own_split:
        remarks.append("The split is one that roadsight made")
    if unread := FORMATS[dataset.format].UNREAD:
        remarks.append(f"Not carried over, if the source has any: {unread}")
    if dataset.problems:
        counts = ", ".join(f"{kind} ({count})" for kind, count in dataset.problems.kinds.items())
        remarks.append(f"Repaired or left out: {counts}. `roadsight data check` on the source lists them")
    return remarks


def _new_names(keys: list[str], splits: list[str]) -> list[str]:
    """`SPLIT/NAME`, distinct even without suffix or letter case, as label files and some disks need."""
    uses: Counter[str] = Counter()
    names = []
    for key, split in zip(keys, splits, strict=True):
        bare, suffix = posixpath.splitext(f"{split}/{without_layout(key)}")
        while uses[bare.casefold()]:
            uses[bare.casefold()] += 1
            bare += f"~{uses[bare.casefold()]}"
        uses[bare.casefold()] += 1
        names.append(bare + suffix)
    return names
