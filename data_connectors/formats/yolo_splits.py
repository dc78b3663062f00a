"""The splits that a `data.yaml` names, often by another machine's paths."""

from collections.abc import Iterator
from typing import NamedTuple

from data_connectors.errors import DataError
from data_connectors.formats.common import Reading
from data_connectors.formats.files import Files
from data_connectors.formats.split_lists import Members, SplitLists
from data_connectors.formats.yolo_description import Description
from data_connectors.images import is_image
from data_connectors.paths import LIST_SUFFIXES, fold, named_split, own_folders, path_parts, split_name, tails

_PRECEDENCE = ("train", "val", "eval", "test", "unlisted")  # of splits whose paths lead to the same folder


class _Place(NamedTuple):
    """One of the paths that are given for a split."""

    word: str
    split: str
    path: str
    parts: list[str]  # of the whole path, folded
    images: set[str]
    is_guess: bool  # a folder that has only the path's end


def described_splits(files: Files, reading: Reading, lists: SplitLists, description: Description) -> Members:
    """Find the images of each split that a data.yaml names."""
    source, content = description.source, description.content
    start = content["path"] if isinstance(content.get("path"), str) else ""
    found = []
    for word, paths in content.items():
        if (split := split_name(word)) is None:
            continue
        for path in paths if isinstance(paths, list) else [paths]:
            if not isinstance(path, str):
                raise DataError(f"{source}: '{word}' must be a path or a list of paths")
            whole = f"{start}/{path}"
            images, is_guess = _images_at(files, lists, description.root, whole, split)
            found.append(_Place(word, split, path, path_parts(fold(whole)), images, is_guess))
    members: Members = {}
    for place in found:
        if place.images and not any(_swallows(place, other) for other in found):
            members.setdefault(place.split, set()).update(place.images)
        elif place.split == "test":  # exports name a test folder even when they hold none
            reading.note("listed image missing", source, f"no images at '{place.path}'")
        else:
            advice = f". It says they are under '{start}': move it there" if start else ""
            raise DataError(
                f"{source}: no images for '{place.word}' at '{place.path}' in {files.store.address}{advice}"
            )
    if members.get("test") == members.get("val"):
        members.pop("test", None)
    if "train" in members and members["train"] == members.get("val"):
        reading.note("image in two splits", source, "train and val are the same images; split afresh")
        del members["val"]
    for place in found:
        if place.split == "train" and not place.path.lower().endswith(LIST_SUFFIXES):
            for split, images in _held_out_within(place.images, members).items():
                members["train"] -= images
                members.setdefault(split, set()).update(images)
    return members


def _held_out_within(images: set[str], members: Members) -> Members:
    """`train: images` does not mean `images/val` too, where no other folder is given for that split."""
    found: Members = {}
    for key, folders in own_folders(images).items():
        split = next(filter(None, map(named_split, folders)), "train")
        if split != "train" and split not in members:
            found.setdefault(split, set()).add(key)
    return found


def _swallows(place: _Place, other: _Place) -> bool:
    """Whether a guess took another split's folder, as `images` would for a missing `../test_set/images`."""
    is_written_so = other.parts[: len(place.parts)] == place.parts
    if not place.is_guess or is_written_so or other.split == place.split or not other.images:
        return False
    if place.images == other.images:
        return _PRECEDENCE.index(place.split) > _PRECEDENCE.index(other.split)
    # A list may pick images from the train folder.
    return place.images > other.images and not (place.split == "train" and other.path.lower().endswith(LIST_SUFFIXES))


def _images_at(files: Files, lists: SplitLists, root: str, path: str, split: str) -> tuple[set[str], bool]:
    """The images in a folder or in a text file of paths, and whether the folder is a guess."""
    for dropped, tail in enumerate(_likely_places(path)):
        if tail.lower().endswith(LIST_SUFFIXES) and (listing := files.find(root + tail)):
            return lists.read(listing, split), False
        if keys := set(files.images_under(f"{root}{tail}/" if tail else root)):
            return keys, dropped > 0
    return set(), False


def _likely_places(path: str) -> Iterator[str]:
    """Ever shorter ends of a path, which was often written on another machine. None can leave the dataset."""
    for tail in tails(path) or [""]:
        yield tail
        if tail.count("/") == 1 and split_name(tail.partition("/")[0]) and not is_image(tail):
            return  # of test/images, images alone would be every split's
