"""A dataset's files. Readers reach them only through this listing, so no label can point outside it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from data_connectors.errors import LabelError
from data_connectors.images import SUFFIXES, is_image
from data_connectors.paths import LIST_SUFFIXES, fold, folder_of, stem, tails, without_suffix
from data_connectors.storage import Store, numbered_lines

MAX_BYTES_FOR_ONE_IMAGE = 16 << 20
MAX_BYTES_FOR_MANY_IMAGES = 4 << 30
HEAD_BYTES = 65_536

DESCRIPTION_SUFFIXES = (".yaml", ".yml", ".json", ".xml", ".mat")

_RELEVANT = (*SUFFIXES, *DESCRIPTION_SUFFIXES, *LIST_SUFFIXES, ".names", ".labels", ".csv", "seqinfo.ini")
_FEW_FILES = 16
_LAST_CHARACTER = chr(0x10FFFF)


class Files:
    def __init__(self, store: Store, description: str | None = None) -> None:
        self.store = store
        self.description = description  # the file that the user named in place of its folder
        self.stamps = {key: stamp for key, stamp in store.stamps().items() if key.lower().endswith(_RELEVANT)}
        self._by_tail: dict[str, dict[str, list[str]]] = {}

    @cached_property
    def keys(self) -> list[str]:
        return sorted(self.stamps)

    @cached_property
    def images(self) -> list[str]:
        return [key for key in self.keys if is_image(key)]

    def version(self, key: str) -> str:
        return self.stamps.get(key, "").partition(" ")[0]

    def find(self, *candidates: str) -> str | None:
        """The first of these keys that exists, in any letter case."""
        found = (key if key in self.stamps else self._by_folded_key.get(fold(key)) for key in candidates)
        return next(filter(None, found), None)

    def ending(self, *suffixes: str) -> list[str]:
        return [key for key in self.keys if key.lower().endswith(suffixes)]

    def images_under(self, folder: str) -> list[str]:
        """The images at any depth below a folder, which ends in a slash and may be in any letter case."""
        ends = (fold(folder), fold(folder) + _LAST_CHARACTER)
        start, stop = (bisect_left(self._images_by_folded_key, end, key=fold) for end in ends)
        return self._images_by_folded_key[start:stop]

    def nearest_image_folder(self, key: str) -> str:
        """The first folder, from a file's own upwards, with any image below it."""
        folder = folder_of(key)
        while folder and not self.images_under(folder):
            folder = folder_of(folder[:-1])
        return folder

    def images_by_tail(self, folder: str) -> dict[str, list[str]]:
        """The images below a folder, under each folded end of their paths, with and without the suffix."""
        if folder not in self._by_tail:
            found = self._by_tail[folder] = defaultdict(list)
            for key in self.images_under(folder):
                for tail in tails(fold(key)):
                    found[tail].append(key)
                    found[without_suffix(tail)].append(key)
        return self._by_tail[folder]

    def heads(self, suffix: str) -> Iterator[tuple[str, bytes]]:
        """The first bytes of the files that may each label many images."""
        if self.description:
            keys = [self.description] if self.description.lower().endswith(suffix) else []
        else:
            keys = self.ending(suffix)
        if len(keys) > _FEW_FILES:  # those named after an image label only that image
            keys = [key for key in keys if stem(key) not in self.stems]
        return ((key, self.head(key)) for key in keys)

    def head(self, key: str) -> bytes:
        # Without its zero bytes a UTF-16 file is recognised too, and its reader can say what is wrong with it.
        return self.store.read(key, HEAD_BYTES).replace(b"\0", b"")

    def size(self, key: str) -> int:
        return int(self.stamps[key].partition("-")[0])

    def read(self, key: str, limit: int = MAX_BYTES_FOR_ONE_IMAGE) -> bytes:
        if self.size(key) > limit:
            raise LabelError(f"the file is over the limit of {limit >> 20:,} MiB", key)
        return self.store.read(key)

    def lines(self, key: str, limit: int = MAX_BYTES_FOR_MANY_IMAGES) -> list[tuple[int, str]]:
        """Each line that is not blank, after its number."""
        return numbered_lines(self.read(key, limit), key)

    @cached_property
    def _by_folded_key(self) -> dict[str, str]:
        return {fold(key): key for key in self.keys}

    @cached_property
    def _images_by_folded_key(self) -> list[str]:
        return sorted(self.images, key=fold)

    @cached_property
    def stems(self) -> set[str]:
        return {stem(key) for key in self.images}
