"""The splits that a user evidently made, where the format itself does not state them."""

from collections import Counter
from collections.abc import Sequence

from data_connectors.cleaning import CleanImage
from data_connectors.errors import LabelError
from data_connectors.formats.common import Reading
from data_connectors.formats.files import Files
from data_connectors.formats.pairs import split_by_lists
from data_connectors.formats.split_lists import SplitLists
from data_connectors.paths import hinted_split, named_split, own_folders, stem


def settle_splits(files: Files, images: Sequence[CleanImage], reading: Reading) -> None:
    """Give a split to the images that lists or names assign to one."""
    if not reading.has_read_lists and any(image.split is None for image in images):
        _apply_lists(files, images, reading)
    present = [image for image in images if image.key in files.stamps or not files.images]
    _apply_folder_names(present, reading)
    _apply_file_names(present)
    meaning = "test" if any(image.split == "val" for image in images) else "val"
    for image in images:
        if image.split == "eval":
            image.split = meaning


def leave_out_strays(images: Sequence[CleanImage], reading: Reading) -> None:
    """Images beside a train split may be held out under any name, so they are not trained on."""
    sizes = Counter(image.split for image in images)
    if not sizes["train"]:
        return
    strays = [image for image in images if image.split is None]
    labelled = [image.key for image in strays if image.source]
    if len(labelled) > sizes["train"] and not sizes["val"] + sizes["test"]:  # `train` may be a kind of vehicle
        cause = (
            f"{len(labelled)} labelled images lie outside train, which has {sizes['train']}. "
            "Call their folder val or test to hold them out, or rename train if it is no split"
        )
        reading.refuse(LabelError(cause, labelled[0]))
    for image in strays:
        image.split = "unlisted"
        reading.note("image in no split", image.key, "it lies outside train; not used")


def _apply_lists(files: Files, images: Sequence[CleanImage], reading: Reading) -> None:
    sources = {image.source for image in images}
    members = SplitLists(files, reading, {image.key for image in images}).found(lambda key, _: key not in sources)
    for image in images:
        image.split = image.split or split_by_lists(image.key, None, members, reading)


def _apply_folder_names(images: Sequence[CleanImage], reading: Reading) -> None:
    if not (unsplit := [image for image in images if image.split is None]):
        return
    folders = own_folders({image.key for image in images}) | own_folders({image.source or "" for image in images})
    names = [[*folders[image.source or ""], *folders[image.key]][::-1] for image in unsplit]
    named = [next(filter(None, map(named_split, own)), None) for own in names]
    hints = [next(filter(hinted_split, own), "") for own in names]
    splits = [split or hinted_split(hint) for split, hint in zip(named, hints, strict=True)]
    has_train = "train" in splits or any(image.split == "train" for image in images)
    is_mostly_guessed = not (has_train or any(named)) and 2 * sum(map(bool, splits)) > len(images)
    if is_mostly_guessed or (len(unsplit) == len(images) and len(set(splits)) == 1):
        return  # such names describe the footage, and set nothing apart
    is_train_plain = "train" in named or any(image.split == "train" for image in images)
    doubtful: Counter[str] = Counter()
    for image, plain, hint, split in zip(unsplit, named, hints, splits, strict=True):
        if split != "train" or is_train_plain:  # `train_station` alone does not set other folders apart
            image.split = split
        if split and not (plain or has_train):
            doubtful[hint] += 1
    for name, count in doubtful.items():
        detail = f"its {count} images are held out for its name; rename it to train on them"
        reading.note("folder taken for a split", name, detail)


def _apply_file_names(images: Sequence[CleanImage]) -> None:
    """For a folder of nothing but `train_001.jpg`, `val_001.jpg` and the like."""
    if all(image.split is None and named_split(stem(image.key)) for image in images):
        splits = [named_split(stem(image.key)) for image in images]
        if "train" in splits:
            for image, split in zip(images, splits, strict=True):
                image.split = split
