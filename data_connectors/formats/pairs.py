"""For formats with one label file for each image."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import Any

from data_connectors.formats.common import LabelledImage, Reading, Sheet
from data_connectors.formats.files import Files
from data_connectors.paths import SPLITS, fold, folder_of, split_of_folder, stem, swap_folder, without_suffix

_LABEL_FOLDER = re.compile(r"(^|/)(labels|annotations|label_2)/", re.IGNORECASE)
_NOT_LABELS = re.compile(r"classes|labels|readme.*|licen[cs]e.*|(train|val|test)[a-z]*(20[0-9]{2})?", re.IGNORECASE)


def pair_up(
    files: Files,
    reading: Reading,
    label_files: Mapping[str, str | None],
    suffix: str,
    read_sheet: Callable[[str], Sheet[Any]],
    members: Mapping[str, set[str]],
    split_of: Callable[[str], str | None] = split_of_folder,
) -> Iterator[LabelledImage]:
    """Each image with its label file. `members` holds the images of each split that has a list."""
    reading.has_read_lists = True
    labelled_folders = {folder_of(image) for image, source in label_files.items() if source}
    splits = {
        image: split_by_lists(image, split_of(image), members, reading, folder_of(image) in labelled_folders)
        for image in label_files
    }
    _note_orphans(files, reading, {key: splits[image] for image, key in label_files.items() if key}, suffix, split_of)
    for image, source in label_files.items():
        sheet = partial(read_sheet, source) if source else None
        yield LabelledImage(image, source, sheet, splits[image])


def text_label_file(files: Files, image: str) -> str | None:
    """Find an image's .txt file, in a `labels` folder or beside it."""
    beside = f"{without_suffix(image)}.txt"
    return files.find(swap_folder(beside, "images", "labels"), beside, swap_folder(beside, "JPEGImages", "labels"))


def orphans(files: Files, used: Collection[str], suffix: str) -> list[str]:
    """The label files that no image uses, in folders of the same kind as those in use."""
    folders = set(map(folder_of, used))
    kinds = set(map(_folder_kind, folders)) - {None}
    unused = (key for key in files.ending(suffix) if key not in used and not _NOT_LABELS.fullmatch(stem(key)))
    return [key for key in unused if folder_of(key) in folders or _folder_kind(folder_of(key)) in kinds]


def _folder_kind(folder: str) -> str | None:
    if found := _LABEL_FOLDER.search(folder):
        return found[2].lower()
    return "split" if split_of_folder("/".join(folder.split("/")[-2:])) else None


def _note_orphans(
    files: Files, reading: Reading, used: Mapping[str, str | None], suffix: str, split_of: Callable[[str], str | None]
) -> None:
    """`used` holds the split of each label file that has an image."""
    folder_splits = defaultdict(set)
    for key, split in used.items():
        folder_splits[folder_of(key)].add(split)
    for key in orphans(files, used, suffix):
        reading.note("label file without image", key, "not used")
        beside = folder_splits[folder_of(key)]
        # Where a folder's files are in several splits, lists decide.
        split = "unlisted" if len(beside) > 1 else next(iter(beside), split_of(key))
        reading.without_image[reading.listed_without_image.get(fold(stem(key)), split)].append(key)


def split_by_lists(
    image: str, folder_split: str | None, members: Mapping[str, set[str]], reading: Reading, is_labelled: bool = True
) -> str | None:
    """The split that lists an image, or else one that its folder names and that has no list.

    Where only held-out images are listed, the other labelled ones are left for training.
    """
    if not any(members.values()):
        return folder_split
    listed = [split for split in SPLITS if image in members.get(split, ())]
    if len(listed) > 1:
        reading.note("image in two splits", image, f"listed in {' and '.join(listed)}; kept in {listed[-1]} only")
    if listed:
        return listed[-1]
    if members.get(folder_split or "train") or not (folder_split or is_labelled):
        reading.note("image in no split", image, "not used")
        return "unlisted"
    return folder_split
