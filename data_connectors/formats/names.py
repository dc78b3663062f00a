"""For formats whose label files name their images, often by another machine's paths."""

from collections import Counter
from collections.abc import Iterable

from data_connectors.errors import LabelError
from data_connectors.formats.files import Files
from data_connectors.paths import fold, folder_of, path_parts, split_of_folder, stem, tails

MAX_NAME_LENGTH = 1024


class ImageFinder:
    """Finds the images that one label file names."""

    def __init__(self, files: Files, source: str, names: Iterable[str]) -> None:
        self._source = source
        self._named = Counter(tail for name in set(names) for tail in tails(fold(name[:MAX_NAME_LENGTH])))
        self._by_tail = files.images_by_tail(files.nearest_image_folder(source))

    def key(self, name: str, split: str | None) -> str:
        """The image's key; for one that is missing, a harmless form of its name."""
        if len(name) > MAX_NAME_LENGTH or "\0" in name or not path_parts(name):
            raise LabelError(f"{name[:40]!r} cannot be the name of an image")
        plain = "/".join(path_parts(name))
        beside = folder_of(self._source) + plain

        def remoteness(key: str) -> tuple[bool, bool, int, bool]:
            return key != beside, split_of_folder(key) != split, key.count("/"), not key.endswith(plain)

        whole, *shorter = tails(fold(name))
        # First in a folder with the label file's name. Of video2/1.jpg, 1.jpg alone could be video1's.
        for tail in (f"{fold(stem(self._source))}/{whole}", whole, *(end for end in shorter if self._named[end] == 1)):
            best = self._by_tail.get(tail, [])
            if len(best) > 1:
                best = sorted(best, key=remoteness)
                if remoteness(best[0]) == remoteness(best[1]):
                    raise LabelError(f"'{name}' could be {best[0]} or {best[1]}; give its folder and suffix")
            if best:
                return best[0]
        return plain
