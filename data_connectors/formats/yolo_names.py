"""What a YOLO dataset's class numbers mean. Each export in one folder has its own list."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from data_connectors.errors import DataError, LabelError
from data_connectors.formats.class_lists import Names, contradict, has_blank_line, names_by_line
from data_connectors.formats.common import Reading, fields, number
from data_connectors.formats.files import MAX_BYTES_FOR_ONE_IMAGE, Files
from data_connectors.formats.yolo_description import Description
from data_connectors.paths import ancestors, folder_of, stem, without_layout

MAX_UNNAMED_CLASSES = 10_000

_LESSER_LISTS = ("labels", "names", "labelmap", "class_names")  # used only where nothing else names the classes


class _List(NamedTuple):
    source: str
    names: Names


class ClassNames:
    def __init__(
        self, files: Files, reading: Reading, descriptions: Sequence[Description], label_files: Mapping[str, str]
    ) -> None:
        """`label_files` holds the image of each label file."""
        self._files, self._reading = files, reading
        self._described = {item.root: _List(item.source, item.names) for item in descriptions if item.names}
        self._counts = {item.root: item for item in descriptions if "nc" in item.content}
        sources, images = self._list_files(), {folder_of(key): folder_of(image) for key, image in label_files.items()}
        nearest = {folder: self._nearest(sources, folder, images[folder]) for folder in images}
        lists = {}
        for source in sorted(set().union(*nearest.values())):
            covered = [key for key in label_files if source in nearest[folder_of(key)]]
            lists[source] = self._listed(source, covered)
        is_one_list = len(set(map(tuple, nearest.values()))) == 1
        self._by_folder = {
            folder: self._choose(folder, [lists[source] for source in own], is_one_list)
            for folder, own in nearest.items()
        }
        top = [item.names for item in self._described.values()][:1]  # its order comes first
        in_use = [names for names in self._by_folder.values() if names]
        reading.classes = list(dict.fromkeys(name for names in (*top, *in_use) for name in names.values()))
        reading.numbered = len(in_use) < len(self._by_folder)

    def of(self, label_file: str) -> Names | None:
        """None where nothing names or counts the classes."""
        return self._by_folder[folder_of(label_file)]

    def _list_files(self) -> list[str]:
        texts = [key for key in self._files.ending(".txt") if stem(key) not in self._files.stems]
        usual = [*self._files.ending(".names", ".labels"), *(key for key in texts if stem(key).lower() == "classes")]
        return usual or [key for key in texts if stem(key).lower() in _LESSER_LISTS and not self._described]

    def _nearest(self, sources: Sequence[str], labels: str, images: str) -> list[str]:
        """The lists on the way up from a folder of labels; else those that lie aside, such as `cfg/obj.names`."""
        for folder in sorted(
            {*ancestors(labels), *ancestors(images)}, key=lambda up: (-up.count("/"), up not in labels)
        ):
            if found := [key for key in sources if folder_of(key) == folder]:
                return found
            if folder in self._described:
                return []
        aside = [key for key in sources if images.startswith(self._files.nearest_image_folder(key))]
        return aside or list(sources)

    def _choose(self, folder: str, lists: Sequence[_List], is_one_list: bool) -> Names | None:
        """`lists` are the nearest to a folder of labels. `is_one_list` says that they are every folder's."""
        described = next((self._described[up] for up in ancestors(folder) if up in self._described), None)
        if described and lists:
            return self._of_two(described, lists[0], is_one_list)
        if any(item.names != lists[0].names for item in lists):
            raise DataError(f"{', '.join(item.source for item in lists)} name different classes; keep one")
        if chosen := described or next(iter(lists), None):
            return chosen.names
        if other := next(iter(self._described.values()), None):
            raise DataError(f"{other.source} does not describe {folder or './'}; give that a classes.txt of its own")
        return self._counted(folder)

    def _of_two(self, described: _List, listed: _List, is_one_list: bool) -> Names:
        """A data.yaml may rename the classes of a list below it. A list for some labels may be another export's."""
        is_chosen = is_one_list and described.source == self._files.description
        if is_chosen or listed.names.items() <= described.names.items():
            return described.names
        is_reordered = contradict(listed.names, described.names)
        place = without_layout(folder_of(listed.source).removeprefix(folder_of(described.source)))
        if not is_one_list and (is_reordered or place.replace("labels/", "")):
            return listed.names
        if is_reordered:
            cause = f"{described.source} and {listed.source} give the classes different numbers"
            raise DataError(f"{cause}; keep one, or give the path of {described.source} in place of the folder")
        self._reading.note("other class names", listed.source, f"those of {described.source} are used")
        return described.names

    def _counted(self, folder: str) -> Names | None:
        if (item := next((self._counts[up] for up in ancestors(folder) if up in self._counts), None)) is None:
            return None
        count = item.content["nc"]
        if not (isinstance(count, str) and count.isdecimal() and 0 < int(count[:9]) <= MAX_UNNAMED_CLASSES):
            raise DataError(f"{item.source}: nc must be the number of classes, from 1 to {MAX_UNNAMED_CLASSES:,}")
        return {place: str(place) for place in range(int(count))}

    def _listed(self, source: str, label_files: Sequence[str]) -> _List:
        lines = self._files.lines(source)
        if not lines:
            raise DataError(f"{source} is empty; it should name one class on each line")
        used = self._numbers_in(label_files) if has_blank_line(lines) else ()
        return _List(source, names_by_line(source, lines, used, first=0))

    def _numbers_in(self, label_files: Sequence[str]) -> set[float]:
        def numbers_in(key: str) -> set[float]:
            with suppress(LabelError):  # reported in the file's own turn
                rows = (fields(line) for _, line in self._files.lines(key, MAX_BYTES_FOR_ONE_IMAGE))
                return {number(row[0]) for row in rows if row}
            return set()

        return set().union(*self._files.store.map(numbers_in, label_files))
