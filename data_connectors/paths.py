"""What the names of files and folders say."""

import functools
import re
import unicodedata
from collections.abc import Collection

# An image that is listed twice stays in the later of these: never in train, and in val where test repeats it.
# In the end eval becomes val, or test if there is a val too.
SPLITS = ("unlisted", "train", "eval", "test", "val")
LIST_SUFFIXES = (".txt", ".lst", ".list")

_SPLIT_WORDS = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validate": "val",
    "validation": "val",
    "evaluation": "eval",
    "testing": "test",
    "holdout": "test",
    "heldout": "test",
}
_FILLERS = "(?:(?:set|data|image|img|frame|label|annotation|file|list|split|auto|sub|mini|obj|id)s?)*"
_NAMED_SPLIT = re.compile(f"{_FILLERS}({'|'.join(_SPLIT_WORDS)}|dev){_FILLERS}")
_WORD = re.compile("(?i:h[eo]ld[ _-]?out)|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_DEEPEST_PATH = 32
_IMAGE_FOLDERS = {"images", "jpegimages", "image_2", "img1"}


def fold(name: str) -> str:
    """The same for any letter case, and for both ways to write an accent: macOS and editors differ in that."""
    return unicodedata.normalize("NFC", name).casefold()


def without_suffix(key: str) -> str:
    return key.rpartition(".")[0]


def file_name(key: str) -> str:
    return key.rpartition("/")[2]


def stem(key: str) -> str:
    return without_suffix(file_name(key))


def folder_of(key: str) -> str:
    """With its closing slash, or empty at the top."""
    return key[: key.rfind("/") + 1]


def path_parts(path: str) -> list[str]:
    """The names in a path that was written on any machine. Joined again, they cannot leave a folder."""
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def tails(path: str) -> list[str]:
    """Ever shorter ends of a path."""
    parts = path_parts(path)[-_DEEPEST_PATH:]
    return ["/".join(parts[start:]) for start in range(len(parts))]


def swap_folder(key: str, old: str, new: str) -> str:
    """Rename the last folder called `old` in `key` to `new`. A key with no such folder is unchanged."""
    parts, old = key.split("/"), old.casefold()
    for place in reversed(range(len(parts) - 1)):
        if parts[place].casefold() == old:
            parts[place] = new
            break
    return "/".join(parts)


def ancestors(folder: str) -> list[str]:
    """A folder and each one above it, up to the top."""
    return [folder[: place + 1] for place in reversed(range(len(folder))) if folder[place] == "/"] + [""]


def own_folders(keys: Collection[str]) -> dict[str, list[str]]:
    """The names of the folders on the way to each key, less those that all the keys share."""
    first, last = min(keys, default=""), max(keys, default="")
    shared = len(next(folder for folder in ancestors(folder_of(first)) if last.startswith(folder)))
    return {key: key[shared:].split("/")[:-1] for key in keys}


def split_name(word: str) -> str | None:
    """The split that a word such as `valid` stands for, if any."""
    return _SPLIT_WORDS.get(word.casefold())


@functools.lru_cache(maxsize=4096)
def named_split(name: str) -> str | None:
    """The split of a name that says nothing else, such as `test_set`, `ValImages` or `autosplit_val`."""
    found = _NAMED_SPLIT.fullmatch(re.sub(r"[\W\d_]", "", name.casefold()))
    return found and _SPLIT_WORDS.get(found[1], "eval")


@functools.lru_cache(maxsize=4096)
def hinted_split(name: str) -> str | None:
    """The one split among the words of a name, such as `night_val`. It may mean something else, as in `test_track`."""
    splits = set(_splits_in(name))
    return splits.pop() if len(splits) == 1 else None


def _splits_in(name: str) -> list[str]:
    words = [word for word in _WORD.findall(name) if word.lower() != "dev"]
    return [split for split in map(named_split, words) if split]


def split_of_folder(key: str) -> str | None:
    """The split that a folder on the way to `key` names, such as `valid` or `train2017`."""
    splits = [split for split in map(_folder_split, key.split("/")[:-1]) if split]
    return min(splits, key=lambda split: split == "eval", default=None)  # `eval/train` is train


def split_in_words(path: str) -> str | None:
    """The last split that any word of a path names, as in `VisDrone2019-DET-val` or `instances_train2017.json`."""
    splits = _splits_in(path)
    return splits[-1] if splits else named_split(path)


def without_layout(key: str) -> str:
    """`key` less the folders that only lay a dataset out, such as `images/train`."""
    *folders, name = key.split("/")
    own = [folder for folder in folders if folder.casefold() not in _IMAGE_FOLDERS and not named_split(folder)]
    return "/".join([*own, name])


@functools.lru_cache(maxsize=4096)
def _folder_split(folder: str) -> str | None:
    return split_name(folder.rstrip("0123456789"))


def natural_order(key: str) -> str:
    """A sort key that puts frame 9 before frame 10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), key)
