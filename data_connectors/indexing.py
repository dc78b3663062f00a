"""Read all of a dataset's labels into columns, and note every problem on the way."""

import gc
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice

import numpy as np

from data_connectors.cleaning import CleanImage, by_split, clean, some_of, tidy_name
from data_connectors.dataset import Dataset, class_key
from data_connectors.errors import DataError, LabelError
from data_connectors.families import find_families
from data_connectors.forking import map_forked
from data_connectors.formats import FORMATS
from data_connectors.formats.common import DONT_CARE, Reading
from data_connectors.formats.files import Files
from data_connectors.given_splits import leave_out_strays, settle_splits
from data_connectors.groups import groups_from_names, listed_groups
from data_connectors.images import SUFFIXES
from data_connectors.paths import SPLITS, folder_of
from data_connectors.problems import Problem, Problems, too_many_unreadable
from data_connectors.records import ANY_CLASS, Columns, starts_of, texts
from data_connectors.resized import fit_to_sizes
from data_connectors.signatures import signatures_of
from data_connectors.splits import with_splits
from data_connectors.storage import LocalStore
from data_connectors.unlabelled import with_labels

_IMAGES_AT_ONCE = 8192
_LFS_POINTER = b"version https://git-lfs"


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """Parsers make millions of short-lived objects and no cycles. Looking for some would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_cycle_collection()
def build_index(files: Files, format: str) -> Dataset:
    """Read and clean all labels in `format`, and settle the dataset's classes, groups and splits."""
    reading, address = Reading(), files.store.address
    images, misfits = fit_to_sizes(list(_cleaned(files, format, reading)), address)
    reading.problems += [*chain.from_iterable(image.problems for image in images), *misfits]
    settle_splits(files, images, reading)
    images = _each_once(images, reading)
    leave_out_strays(images, reading)
    _note_unused(files, images, reading)
    _require_images(files, images, reading)
    _require_readable(files, images, reading)
    images = [image for image in with_labels(files, format, images, reading) if image.size]
    if not images:
        raise _nothing_to_read(files, format, reading)

    classes = _class_names(images, _numbers(images) if reading.numbered else reading.classes)
    listed = listed_groups(files, reading)
    stated_groups = [listed.get(image.key, image.group) for image in images]
    columns = _columns(files, images, classes, stated_groups)
    if len(columns.boxes) and not reading.normalised and columns.boxes.max() <= 1 < columns.sizes.min():
        reading.refuse(LabelError(f"every box lies in the first pixel; {format} counts pixels, not fractions", address))
    has_own_split = bool((columns.splits == b"val").any())
    if not has_own_split:
        families = find_families(columns, signatures_of(files.store, columns))
        columns = with_splits(columns, families, whole_groups=all(stated_groups))
    return Dataset(
        store=files.store,
        format=format,
        classes=classes,
        columns=columns,
        problems=Problems.of(reading.problems),
        synthetic=reading.synthetic,
        has_own_split=has_own_split,
        has_own_groups=all(stated_groups),
        has_images=bool(files.images),
        class_ids=reading.class_ids,
    )


def _cleaned(files: Files, format: str, reading: Reading) -> Iterator[CleanImage]:
    """A batch at a time, so that only a few label files are in memory at once."""
    found = FORMATS[format].read(files, reading)
    spread = map_forked if isinstance(files.store, LocalStore) else files.store.map  # parsing is slow, or waiting is
    while batch := list(islice(found, _IMAGES_AT_ONCE)):
        yield from spread(lambda image: clean(files, image, reading.normalised), batch)


def _each_once(images: Sequence[CleanImage], reading: Reading) -> list[CleanImage]:
    """In order of key. An image that two label files name stays in the split that is not trained on."""
    chosen: dict[str, CleanImage] = {}
    for image in sorted(images, key=lambda image: (image.key, (None, *SPLITS).index(image.split))):
        if (other := chosen.get(image.key)) and image.size:
            if other.split == image.split:
                cause = f"it is labelled twice, in {other.source} and {image.source}; keep one, or give one as DATA"
                reading.refuse(LabelError(cause, image.key))
            elif other.split:
                detail = f"listed in {other.split} and {image.split}; kept in {image.split} only"
                reading.note("image in two splits", image.key, detail)
        chosen[image.key] = image
    return list(chosen.values())


def _note_unused(files: Files, images: Sequence[CleanImage], reading: Reading) -> None:
    used = {image.key for image in images}
    folders_in_use = {folder_of(key) for key in used if key in files.stamps}
    unused_folders: Counter[str] = Counter()
    for key in files.images:
        if folder_of(key) not in folders_in_use:
            unused_folders[folder_of(key)] += 1
        elif key not in used:
            reading.note("image not in the labels", key, "not used")
    for folder, count in unused_folders.items():
        reading.note("folder without labels", folder or "./", f"{count} images; not used")


def _require_images(files: Files, images: Sequence[CleanImage], reading: Reading) -> None:
    address = files.store.address
    if not files.images:
        reading.note("no images", address, "the labels come without images, so nothing can be trained or scored")
        return
    splits = by_split(images)
    for split in dict.fromkeys([*splits, *reading.without_image]):
        labelled = [image.key for image in splits.get(split, ()) if image.source]
        missing = [key for key in labelled if key not in files.stamps]
        present = len(labelled) - len(missing)
        missing += reading.without_image[split]
        if split is None and not present:  # these labels are of no known split, so they weigh against all
            present = sum(image.key in files.stamps for image in images)
        is_unused = split == "unlisted" or (split == "test" and not present)
        if len(missing) > present and not is_unused:
            fraction = some_of(len(missing), len(missing) + present, split)
            detail = (
                f"{fraction} that the labels name are not here, such as {missing[0]}. Add them, or remove their labels"
            )
            reading.problems.append(Problem("images missing", address, detail, fatal=True))


def _require_readable(files: Files, images: Sequence[CleanImage], reading: Reading) -> None:
    causes = {problem.where: problem.detail for problem in reading.problems if problem.kind == "unreadable image"}
    for split, members in by_split([image for image in images if image.key in files.stamps]).items():
        unreadable = [image.key for image in members if image.key in causes]
        if split != "unlisted" and too_many_unreadable(len(unreadable), len(members)):
            cause = causes[unreadable[0]].removesuffix("; left out")
            if files.head(unreadable[0]).startswith(_LFS_POINTER):
                cause = "it is a Git LFS pointer; run `git lfs pull`"
            detail = f"{some_of(len(unreadable), len(members), split)} cannot be read, such as {unreadable[0]}: {cause}"
            reading.problems.append(Problem("images unreadable", files.store.address, detail, fatal=True))


def _nothing_to_read(files: Files, format: str, reading: Reading) -> DataError:
    address = files.store.address
    causes = [problem for problem in reading.problems if problem.fatal]
    if causes := causes or [problem for problem in reading.problems if problem.kind == "unreadable image"]:
        where = "" if causes[0].where == address else f"{causes[0].where}: "
        return DataError(f"no image in {address} can be used: {where}{causes[0].detail}")
    if not files.images:
        return DataError(f"{address} holds no images ({', '.join(SUFFIXES)})")
    return DataError(f"no image in {address} has {format} labels. Looked for {FORMATS[format].LAYOUT}")


def _numbers(images: Sequence[CleanImage]) -> list[str]:
    """From 0 to the highest in use, so that each class keeps its number."""
    used = {name for image in images for name in image.names if name.isdecimal()}
    return [str(number) for number in range(max(map(int, used), default=-1) + 1)]


def _class_names(images: Sequence[CleanImage], listed: Sequence[str]) -> tuple[str, ...]:
    """The format's own list if it has one; then each other class under its commonest spelling, sorted."""
    used = Counter(chain.from_iterable(image.names for image in images))
    names: dict[str, str] = {}
    for name in (*listed, *sorted(used, key=lambda name: (class_key(name), -used[name]))):
        names.setdefault(class_key(name), tidy_name(name))
    return tuple(name for key, name in names.items() if key not in ("", class_key(DONT_CARE)))


def _columns(
    files: Files, images: Sequence[CleanImage], classes: Sequence[str], stated_groups: Sequence[str | None]
) -> Columns:
    numbers = defaultdict(lambda: ANY_CLASS, {class_key(name): number for number, name in enumerate(classes)})
    names = chain.from_iterable(image.names for image in images)
    labels = np.fromiter(map(numbers.__getitem__, map(class_key, names)), np.int64)
    keys = [image.key for image in images]
    return Columns(
        keys=texts(keys),
        versions=texts(map(files.version, keys)),
        splits=texts(image.split or "train" for image in images),
        groups=texts(stated or named for stated, named in zip(stated_groups, groups_from_names(keys), strict=True)),
        image_ids=np.array([image.id for image in images], np.bytes_),
        sizes=np.array([image.size for image in images], np.int64),
        starts=starts_of([len(image.names) for image in images]),
        boxes=np.concatenate([image.boxes for image in images]),
        labels=labels,
        ignored=np.concatenate([image.ignored for image in images]) | (labels == ANY_CLASS),
        difficult=np.concatenate([image.difficult for image in images]),
        box_ids=np.concatenate([image.box_ids for image in images]),
    )
