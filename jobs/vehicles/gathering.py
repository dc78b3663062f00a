"""Thin and shrink each source into a work folder of about 200 MB, which is quick to copy to a GPU machine."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from pydantic import BaseModel, TypeAdapter

from data_connectors.dataset import Dataset, Record
from data_connectors.images import decode, scaled_size
from data_connectors.reader import open_dataset

from .sources import UNKNOWN, Source

_WEBP = {"quality": 65, "method": 2}
_THUMBNAIL = 24


class Picture(BaseModel):
    file: str  # within the work folder
    origin: str  # its key in the source
    size: tuple[int, int]
    boxes: list[list[float]]
    names: list[str]


_PICTURES = TypeAdapter(list[Picture])


def read_pictures(work: Path, source: Source) -> list[Picture]:
    return _PICTURES.validate_json((work / f"{source.name}.json").read_bytes())


def gather(source: Source, downloads: Path, work: Path) -> None:
    dataset = open_dataset(downloads / source.name)
    records: Sequence[Record] = dataset.split(source.split)
    if source.keep:
        records = _least_alike(dataset, records, source)
    (work / source.name).mkdir(parents=True, exist_ok=True)
    pictures = [_shrunk(dataset, record, source, work, number) for number, record in enumerate(records)]
    (work / f"{source.name}.json").write_bytes(_PICTURES.dump_json(pictures))


def _our_names(dataset: Dataset, record: Record, source: Source) -> list[str | None]:
    ours = {theirs: name for name, group in source.classes.items() for theirs in group}
    labels = zip(record.labels, record.ignored, strict=True)
    return [UNKNOWN if ignored else ours.get(dataset.classes[label]) for label, ignored in labels]


def _least_alike(dataset: Dataset, records: Sequence[Record], source: Source) -> list[Record]:
    """Farthest-point sampling of thumbnails. Images with vehicles come before those without."""
    thumbnails = np.stack([_thumbnail(dataset.store.read(record.key)) for record in records])
    has_vehicles = np.array([any(_our_names(dataset, record, source)) for record in records])
    distances = np.full(len(records), np.finfo(np.float32).max)
    kept: list[int] = []
    for _ in range(source.keep or 0):
        left = distances * has_vehicles
        kept.append(int(left.argmax() if left.any() else distances.argmax()))
        distances = np.minimum(distances, np.abs(thumbnails - thumbnails[kept[-1]]).sum(axis=1))
    return [records[place] for place in sorted(kept)]


def _thumbnail(content: bytes) -> np.ndarray:
    grey = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_REDUCED_GRAYSCALE_8)
    assert grey is not None
    return cv2.resize(grey, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA).ravel().astype(np.float32)


def _shrunk(dataset: Dataset, record: Record, source: Source, work: Path, number: int) -> Picture:
    factor = min(source.long_side / max(record.width, record.height), 1) if source.long_side else 1
    size = source.size or scaled_size(record.width, record.height, factor)
    pixels = cv2.resize(decode(dataset.store.read(record.key)), size, interpolation=cv2.INTER_AREA)
    file = f"{source.name}/{number}.webp"
    Image.fromarray(pixels).save(work / file, **_WEBP)  # type: ignore[arg-type]
    names = _our_names(dataset, record, source)
    boxes = record.boxes * np.tile(np.divide(size, (record.width, record.height)), 2)
    vehicles = boxes[[name is not None for name in names]].round(1).tolist() if names else []
    return Picture(file=file, origin=record.key, size=size, boxes=vehicles, names=[name for name in names if name])
