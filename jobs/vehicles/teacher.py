"""Fill the gaps in the sources' labels with a COCO detector. What it adds is model-labelled."""

import itertools
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from pydantic import BaseModel, TypeAdapter
from torchvision.ops import box_area, box_convert, box_iou

from data_connectors.images import Pixels, decode
from roadsight.inference.hardware import default_device

from .gathering import Picture, read_pictures
from .sources import UNKNOWN, Source

TEACHER = "facebook/detr-resnet-50"  # Apache-2.0

ENLARGED = 1.8  # DETR was trained on short sides of up to 800 px

_GRID, _BATCH = 96, 16
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_KNOWN = ("car", "bus", "truck", "motorcycle", "bicycle")
_TWO_WHEELED = ("motorcycle", "bicycle")  # COCO's boxes leave out the rider, and the sources' mostly do not
_POSSIBLE, _SURE, _SURE_OF_CLASS = 0.4, 0.9, 0.8
_SAME_IOU, _CLOSE_IOU, _COVERED = 0.4, 0.7, 0.6
MIN_ADDED_SIDE = 12  # DETR places smaller boxes poorly


class Guess(BaseModel):
    box: list[float]
    name: str
    vehicle: float  # the chance that it is any of the known classes
    named: float  # and that it is this one


_GUESSES = TypeAdapter(list[list[Guess]])


def load_teacher(name: str) -> Any:
    from transformers import DetrForObjectDetection

    device = default_device()
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    return DetrForObjectDetection.from_pretrained(name, dtype=dtype).to(device).eval()


def ask_teacher(teacher: Any, source: Source, work: Path, enlarged: float = ENLARGED) -> None:
    pictures, by_size = read_pictures(work, source), defaultdict(list)
    for picture in pictures:
        width, height = (max(round(side * enlarged / _GRID), 1) * _GRID for side in picture.size)
        by_size[width, height].append(picture)

    def read(picture: Picture, size: tuple[int, int]) -> Pixels:
        return np.asarray(cv2.resize(decode((work / picture.file).read_bytes()), size))

    guesses: dict[str, list[Guess]] = {}
    with ThreadPoolExecutor() as readers:
        for size, alike in by_size.items():
            for batch in itertools.batched(alike, _BATCH):
                frames = list(readers.map(read, batch, itertools.repeat(size)))
                guesses |= _guesses(teacher, batch, frames)
    (work / f"{source.name}.teacher.json").write_bytes(_GUESSES.dump_json([guesses[one.file] for one in pictures]))


@torch.inference_mode()
def _guesses(teacher: Any, pictures: tuple[Picture, ...], frames: list[Pixels]) -> dict[str, list[Guess]]:
    pixels = torch.stack([torch.from_numpy(frame).to(teacher.device) for frame in frames]) / 255
    pixels = (pixels - pixels.new_tensor(_MEAN)) / pixels.new_tensor(_DEVIATION)
    outputs = teacher(pixel_values=pixels.movedim(3, 1).to(teacher.dtype))
    known = [teacher.config.label2id[name] for name in _KNOWN]
    all_chances = outputs.logits.float().softmax(dim=2)[..., known].cpu()
    all_boxes = box_convert(outputs.pred_boxes.float(), "cxcywh", "xyxy").clamp(0, 1).cpu()
    found = {}
    for picture, chances, boxes in zip(pictures, all_chances, all_boxes, strict=True):
        possible = chances.sum(dim=1) >= _POSSIBLE
        in_pixels = boxes[possible] * torch.tensor(picture.size * 2)
        found[picture.file] = [
            Guess(box=box, name=_KNOWN[own.index(max(own))], vehicle=sum(own), named=max(own))
            for box, own in zip(in_pixels.tolist(), chances[possible].tolist(), strict=True)
        ]
    return found


def with_gaps_filled(source: Source, work: Path) -> list[Picture]:
    """The source's pictures, with what the teacher found if it was asked about them."""
    pictures, file = read_pictures(work, source), work / f"{source.name}.teacher.json"
    if not file.exists():
        return pictures
    guesses = _GUESSES.validate_json(file.read_bytes())
    return [fill(picture, own, source.view == "close") for picture, own in zip(pictures, guesses, strict=True)]


def fill(picture: Picture, guesses: list[Guess], tighten: bool) -> Picture:
    """Add the sure guesses that no label covers, and make the doubtful ones ignored regions.

    A label keeps its box, unless `tighten` lets a close guess replace it, and its class, unless that is unknown.
    """
    boxes, names = list(picture.boxes), list(picture.names)
    unmatched = set(range(len(boxes)))
    for guess in sorted(guesses, key=lambda guess: -guess.vehicle):
        box, known = torch.tensor([guess.box]), torch.tensor(boxes).view(-1, 4)
        overlaps = box_iou(box, known)[0]
        is_usable = guess.vehicle >= _SURE and guess.name not in _TWO_WHEELED
        has_class = is_usable and guess.named >= _SURE_OF_CLASS
        if len(boxes) and overlaps.max() >= _SAME_IOU:
            if (place := int(overlaps.argmax())) in unmatched:
                unmatched.remove(place)
                if names[place] == UNKNOWN and has_class:
                    names[place] = guess.name
                if tighten and is_usable and overlaps[place] >= _CLOSE_IOU:
                    boxes[place] = guess.box
            continue
        shared = overlaps * (box_area(box) + box_area(known)) / (1 + overlaps)
        if (shared >= _COVERED * box_area(box)).any():
            continue  # perhaps a part of that vehicle
        is_large = (box[0, 2:] - box[0, :2]).min() >= MIN_ADDED_SIDE
        boxes.append(guess.box)
        names.append(guess.name if has_class and is_large else UNKNOWN)
    return picture.model_copy(update={"boxes": boxes, "names": names})
