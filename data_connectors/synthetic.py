"""Generated top-down traffic scenes, so that the demo and the tests need no download."""

import json

import cv2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from data_connectors.errors import DataError, MissingFileError
from data_connectors.images import Pixels, encode_jpeg
from data_connectors.storage import Store
from data_connectors.unfinished import MARKER, unfinished

CLASSES = ("car", "truck")

_Box = tuple[int, int, int, int]
_PAINTS = ((235, 235, 235), (200, 40, 40), (40, 80, 190), (225, 190, 50), (165, 170, 180), (25, 25, 30), (230, 120, 30))
_GLASS = (45, 65, 85)
_LONG = 0.7  # from this far up the range of lengths, most vehicles are trucks
_TRUCK_FRACTION = {True: 0.85, False: 0.03}


class Scenes(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    images: int = Field(300, ge=5, le=100_000)
    size: int = Field(384, ge=64, le=4096)
    shortest: int = Field(14, ge=6)  # vehicle lengths in pixels
    longest: int = Field(36, ge=6)
    seed: int = Field(0, ge=0)


def generate(store: Store, scenes: Scenes) -> None:
    """Write a YOLO dataset, unless these very scenes are there. Nothing else is ever overwritten."""
    if not scenes.shortest <= scenes.longest < scenes.size:
        raise DataError("vehicle lengths must rise from shortest to longest, and stay below the image size")
    description = {"synthetic": True, "names": CLASSES, "train": "images/train", "val": "images/val"}
    settings = scenes.model_dump_json().encode()
    try:
        present = store.versions()
    except MissingFileError:
        present = {}
    if present.keys() - {MARKER} and not ("scenes.json" in present and store.read("scenes.json") == settings):
        raise DataError(f"{store.address} already holds other files; generate into an empty folder")
    if "data.yaml" in present and MARKER not in present:
        return

    def write_scene(index: int) -> None:
        pixels, vehicles = _scene(scenes, np.random.default_rng([scenes.seed, index]))
        name = f"{'val' if index % 5 == 4 else 'train'}/scene_{index:05}"
        rows = []
        for label, (x1, y1, x2, y2) in vehicles:
            fractions = np.array([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) / scenes.size
            rows.append(f"{label} {' '.join(f'{value:.7f}' for value in fractions)}\n")
        store.write(f"images/{name}.jpg", encode_jpeg(pixels))
        store.write(f"labels/{name}.txt", "".join(rows).encode())

    with unfinished(store, f"generate {settings.decode()}"):
        store.write("scenes.json", settings)
        store.map(write_scene, range(scenes.images))
        store.write("data.yaml", json.dumps(description).encode())  # JSON is YAML


def _scene(scenes: Scenes, rng: np.random.Generator) -> tuple[Pixels, list[tuple[int, _Box]]]:
    pixels = _landscape(scenes.size, rng)
    roads = [(bool(rng.integers(2)), int(rng.uniform(0.1, 0.9) * scenes.size)) for _ in range(rng.integers(2, 5))]
    half_road = max(scenes.size // 14, 8)
    for vertical, middle in roads:
        view = pixels.swapaxes(0, 1) if vertical else pixels
        view[max(middle - half_road, 0) : middle + half_road] = rng.integers(70, 115)
        view[middle, np.arange(scenes.size) % 20 < 9] = 215

    vehicles: list[tuple[int, _Box]] = []
    for rank in rng.random(rng.integers(6, 22)).tolist():
        length = round(scenes.shortest * (scenes.longest / scenes.shortest) ** rank)
        label = int(rng.random() < _TRUCK_FRACTION[rank > _LONG])
        sprite = _vehicle(label, length, rng)
        vertical, middle = roads[rng.integers(len(roads))]
        breadth = len(sprite)
        along = int(rng.integers(scenes.size - length + 1))
        across = int(np.clip(middle + rng.uniform(-0.8, 0.8) * half_road - breadth / 2, 0, scenes.size - breadth))
        x, y, sprite = (across, along, sprite.swapaxes(0, 1)) if vertical else (along, across, sprite)
        box = (x, y, x + sprite.shape[1], y + sprite.shape[0])
        if not any(_touch(box, other) for _, other in vehicles):
            pixels[box[1] : box[3], box[0] : box[2]] = sprite
            vehicles.append((label, box))

    soft = cv2.GaussianBlur(pixels, (3, 3), 0.6) * np.float32(rng.uniform(0.75, 1.1))
    return (soft + rng.integers(-6, 7, pixels.shape, dtype=np.int8)).clip(0, 255).astype(np.uint8), vehicles


def _landscape(size: int, rng: np.random.Generator) -> Pixels:
    """Fields, with roofs and trees that a detector must learn to pass over."""
    patches = (rng.normal((105, 120, 80), 12, (6, 6, 3))).clip(0, 255).astype(np.uint8)
    pixels = np.asarray(cv2.resize(patches, (size, size), interpolation=cv2.INTER_CUBIC), np.uint8)
    for _ in range(size // 24):
        (x, y), (width, height) = rng.integers(size, size=2), rng.integers(10, 50, size=2)
        pixels[y : y + height, x : x + width] = rng.integers(90, 190) + rng.integers(-25, 25, size=3)
        tree = rng.integers(size, size=2).tolist()
        cv2.circle(pixels, tree, int(rng.integers(4, 14)), (40, int(rng.integers(70, 110)), 40), -1, cv2.LINE_AA)
    return pixels


def _vehicle(label: int, length: int, rng: np.random.Generator) -> Pixels:
    """A vehicle that lies along x: a car has two windows, and a truck a cab and a pale load."""
    is_truck = CLASSES[label] == "truck"
    breadth = max(round(length * (rng.uniform(0.3, 0.36) if is_truck else rng.uniform(0.42, 0.5))), 4)
    sprite = np.empty((breadth, length, 3), np.uint8)
    sprite[:] = _PAINTS[rng.integers(len(_PAINTS))]
    parts = (
        [(0.0, 0.72, (215, 210, 195)), (0.84, 0.93, _GLASS)]
        if is_truck
        else [(0.14, 0.26, _GLASS), (0.58, 0.75, _GLASS)]
    )
    edge = max(breadth // 8, 1)
    for start, end, colour in parts:
        sprite[edge:-edge, round(start * length) : round(end * length)] = colour
    return sprite[:, ::-1] if rng.integers(2) else sprite


def _touch(a: _Box, b: _Box) -> bool:
    return a[0] <= b[2] + 1 and b[0] <= a[2] + 1 and a[1] <= b[3] + 1 and b[1] <= a[3] + 1
