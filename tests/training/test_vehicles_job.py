import numpy as np
import pytest
from PIL import Image

from data_connectors.images import decode
from data_connectors.reader import open_dataset
from jobs.vehicles import assembly, gathering
from jobs.vehicles.gathering import Picture
from jobs.vehicles.sources import UNKNOWN, Source
from jobs.vehicles.teacher import Guess, fill
from tests.support import write_files

LABELLED, TIGHTER, ELSEWHERE = [10.0, 10, 60, 50], [12.0, 12, 58, 48], [100.0, 10, 140, 50]


@pytest.mark.parametrize(
    ("label", "guess", "tighten", "expected"),
    [
        ("bus", (ELSEWHERE, "car", 0.95), False, [("bus", LABELLED), ("car", ELSEWHERE)]),
        ("bus", (ELSEWHERE, "car", 0.5), False, [("bus", LABELLED), (UNKNOWN, ELSEWHERE)]),
        ("bus", (ELSEWHERE, "motorcycle", 0.95), False, [("bus", LABELLED), (UNKNOWN, ELSEWHERE)]),
        ("bus", (TIGHTER, "car", 0.95), False, [("bus", LABELLED)]),
        ("bus", (TIGHTER, "car", 0.95), True, [("bus", TIGHTER)]),
        (UNKNOWN, (TIGHTER, "truck", 0.95), False, [("truck", LABELLED)]),
        ("bus", ([12, 12, 30, 30], "car", 0.95), False, [("bus", LABELLED)]),
    ],
    ids=["missed", "doubtful", "no rider", "label wins", "tightened", "named", "a part"],
)
def test_the_teacher_fills_gaps_and_leaves_labels(label, guess, tighten, expected):
    box, name, chance = guess
    picture = Picture(file="a", origin="a", size=(200, 100), boxes=[LABELLED], names=[label])
    filled = fill(picture, [Guess(box=box, name=name, vehicle=chance, named=chance)], tighten)
    assert list(zip(filled.names, filled.boxes, strict=True)) == expected


@pytest.mark.parametrize("view", ["road", "close", "above"])
def test_every_assembled_box_lies_on_its_vehicle(tmp_path, monkeypatch, view):
    source = Source("kit-aerial", view, {"car": ("sedan",)}, keep=17, long_side=300)
    folder = write_files(tmp_path / source.name, {"classes.txt": "sedan\nboat"})
    for number in range(20):
        pixels, left = np.zeros((200, 400, 3), np.uint8), 10 * number
        pixels[40:120, left : left + 160] = 255
        Image.fromarray(pixels).save(folder / f"{number}.png")
        (folder / f"{number}.txt").write_text(f"0 {(left + 80) / 400} .4 .4 .4\n1 .5 .9 .1 .1")
    gathering.gather(source, tmp_path, work := tmp_path / "work")
    monkeypatch.setattr(assembly, "SOURCES", [source])
    assembly.assemble(work, tmp_path / "out", val=r"/0\.png")

    dataset = open_dataset(tmp_path / "out")
    assert dataset.box_counts("train")["car"] >= 12
    for record in dataset.records:
        pixels = decode(dataset.store.read(record.key))[..., 0]
        in_boxes = np.zeros(pixels.shape, bool)
        for x1, y1, x2, y2 in record.boxes.round().astype(int):
            in_boxes[y1:y2, x1:x2] = True
        assert ((pixels > 128) != in_boxes).sum() < 0.05 * in_boxes.sum()
