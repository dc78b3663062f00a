"""Text files that list the images of a split, for every format."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from data_connectors.errors import LabelError
from data_connectors.formats.common import Line, Reading
from data_connectors.formats.files import Files
from data_connectors.formats.pairs import text_label_file
from data_connectors.formats.split_tables import split_tables
from data_connectors.images import is_image
from data_connectors.paths import (
    LIST_SUFFIXES,
    file_name,
    fold,
    folder_of,
    hinted_split,
    named_split,
    split_name,
    split_of_folder,
    stem,
    tails,
    without_suffix,
)

Members = dict[str, set[str]]  # the images of each split

_OTHER_TASKS = re.compile(r"ImageSets/(?!Main/).*/", re.IGNORECASE)
_FIELD_END = re.compile(r"[\s,;]")


class SplitLists:
    def __init__(self, files: Files, reading: Reading, images: Collection[str]) -> None:
        self._files, self._reading, self._images = files, reading, images
        self.already_read: set[str] = set()

    def found(self, is_wanted: Callable[[str, str], bool] = lambda key, split: True) -> Members:
        """What the dataset's lists say, wherever they lie. `is_wanted` is asked about each file and its split."""
        members: Members = {}
        for lists in self._by_folder():
            wanted = [(key, split) for key, split in lists if is_wanted(key, split) and self._is_list(key, split)]
            self._add({key: (split, self.read(key, split)) for key, split in wanted}, members)
        for key, table in split_tables(self._files):
            for split, lines in table.items():
                if is_wanted(key, split) and self._names_images(key, split, lines):
                    members.setdefault(split, set()).update(self._named_in(key, split, lines))
        return members

    def read(self, listing: str, split: str) -> set[str]:
        """The images that a list names, one on each line."""
        self.already_read.add(listing)
        return self._named_in(listing, split, self._files.lines(listing))

    def _named_in(self, listing: str, split: str, lines: Sequence[Line]) -> set[str]:
        images: set[str] = set()
        for (number, name), found in zip(lines, self._resolved(listing, split, lines), strict=True):
            where = f"{listing}:{number}"
            if len(set(map(folder_of, found))) > 1 and fold(name) not in self._by_folder_name:
                cause = f"'{name}' could be {found[0]} or {found[-1]}; give its folder"
                self._reading.refuse(LabelError(cause, where))
            elif found:
                images.update(found)
            elif not (number == 1 and listing.lower().endswith(".csv")):  # a header
                self._reading.note("listed image missing", where, f"no image is called '{name}'")
                last = fold(file_name(name.replace("\\", "/")))
                self._reading.listed_without_image |= dict.fromkeys((last, without_suffix(last)), split)
        if lines and not images and split != "test":
            cause = f"none of the images that it lists is here, such as '{lines[0][1][:200]}'"
            self._reading.refuse(LabelError(cause, listing))
        return images

    def _by_folder(self) -> Iterator[list[tuple[str, str]]]:
        """Each folder's lists and their splits. Of `val.txt`, `val_list.txt` and `car_val.txt`, the first counts."""
        ranked: dict[str, dict[str, list[tuple[int, str]]]] = defaultdict(lambda: defaultdict(list))
        for key in self._files.ending(*LIST_SUFFIXES, ".csv"):
            name = stem(key)
            if not (_OTHER_TASKS.search(key) or self._is_label_file(key)):
                trainval = "train" if name.lower() == "trainval" else None
                for rank, split in enumerate((split_name(name), trainval, named_split(name), hinted_split(name))):
                    if split:
                        ranked[folder_of(key)][split].append((rank, key))
                        break
        for splits in ranked.values():
            yield [(key, split) for split, keys in splits.items() for rank, key in keys if rank == min(keys)[0]]

    def _is_label_file(self, key: str) -> bool:
        """It has an image's name. Even so `ImageSets/test.txt` is a list, whatever `test.jpg` there may be."""
        if stem(key) not in self._files.stems:
            return False
        return not split_name(stem(key)) or key in self._text_label_files

    @cached_property
    def _text_label_files(self) -> set[str | None]:
        return {text_label_file(self._files, key) for key in self._images if split_name(stem(key))}

    def _is_list(self, key: str, split: str) -> bool:
        """A file with a less plain name than `val.txt` may be anything, such as a log."""
        if split_name(stem(key)) and key.lower().endswith(LIST_SUFFIXES):
            return True
        try:
            return self._names_images(key, split, self._files.lines(key))
        except LabelError:
            return False

    def _names_images(self, key: str, split: str, lines: Sequence[Line]) -> bool:
        matches = zip(lines, self._resolved(key, split, lines), strict=True)
        naming = sum(is_image(line) or (bool(found) and not _is_row_of_labels(line)) for (_, line), found in matches)
        return 2 * naming >= len(lines) > 0

    def _add(self, lists: dict[str, tuple[str, set[str]]], members: Members) -> None:
        """Add one folder's lists to `members`, unless they are folds, which would leave nothing to train on."""
        training = [key for key, (split, _) in lists.items() if split == "train"]
        held_out = set[str]().union(*(images for split, images in lists.values() if split != "train"))
        if len(training) > 1 and any(lists[key][1] & held_out for key in training):
            cause = (
                f"{' and '.join(training[:2])} belong to different splits of the same images; keep one split's lists"
            )
            self._reading.refuse(LabelError(cause, training[0]))
        for key, (split, images) in lists.items():
            members.setdefault(split, set()).update(images - held_out if stem(key).lower() == "trainval" else images)

    def _resolved(self, listing: str, split: str, lines: Sequence[Line]) -> Iterator[list[str]]:
        scope = self._files.nearest_image_folder(listing)
        names = {name for _, name in lines}
        uses = Counter(tail for name in names for tail in tails(fold(name))[1:])
        for _, line in lines:
            # A line may name the image and then more, or a video's folder.
            paths = dict.fromkeys((line, _FIELD_END.split(line, maxsplit=1)[0].strip('"')))
            matches = (self._exactly(listing, path) or self._by_end(path, split, scope, uses) for path in paths)
            yield next((found for found in matches if found), []) or self._by_folder_name.get(fold(line), [])

    def _exactly(self, listing: str, path: str) -> list[str]:
        path = path.replace("\\", "/")
        key = self._files.find(*(posixpath.normpath(start + path) for start in (folder_of(listing), "")))
        return [key] if key and key in self._images else []

    def _by_end(self, path: str, split: str, scope: str, uses: Counter[str]) -> list[str]:
        """The images with the longest end of a path, which may be another machine's, with any suffix or none."""
        by_tail = self._files.images_by_tail("")
        own_split = split_of_folder("/".join(tails(path)[-3:][:1]))

        def fits(key: str, tail: str) -> bool:
            if key not in self._images:
                return False
            if own_split and split_of_folder(key) not in (own_split, None):
                return False
            is_unambiguous = key.startswith(scope) and uses[tail] <= 1
            return fold(key) == tail or is_unambiguous

        for tail in tails(fold(path)):
            namesakes = by_tail.get(tail) or by_tail.get(without_suffix(tail), [])
            found = [key for key in namesakes if fits(key, tail)]
            if found:
                whole = [key for key in found if fold(key) == tail]
                return whole or [key for key in found if split_of_folder(key) == split] or found
        return []

    @cached_property
    def _by_folder_name(self) -> dict[str, list[str]]:
        images = defaultdict(list)
        for key in self._images:
            for folder in fold(key).split("/")[:-1]:
                images[folder].append(key)
        return dict(images)


def _is_row_of_labels(line: str) -> bool:
    """Such a row starts with a number, which could be taken for an image's name."""
    first, *rest = _FIELD_END.split(line)
    return first.isdecimal() and len(rest) >= 4
