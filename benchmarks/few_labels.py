"""python benchmarks/few_labels.py MINUTES HIT_UAV KIT_AERIAL [MODEL]: starts compared at equal time, on few labels.

The data are every eighth training image of HIT-UAV with its whole val split, and KIT's aerial frames with one scene
held out. MODEL is one trained on all of HIT-UAV, which then serves as a start on KIT's frames.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import roadsight

STARTS = {"scratch": {"model": "yolov5n"}, "ImageNet ResNet-18": {"model": "yolov5n+timm:resnet18.a1_in1k"}}


def hundred_images(source: Path, target: Path) -> Path:
    for folder in ("JPEGImages", "Annotations"):
        (target / folder).parent.mkdir(exist_ok=True)
        (target / folder).symlink_to((source / folder).resolve())
    (target / "ImageSets/Main").mkdir(parents=True)
    for split, stride in (("train", 8), ("val", 1)):
        names = (source / f"ImageSets/Main/{split}.txt").read_text().split()
        (target / f"ImageSets/Main/{split}.txt").write_text("\n".join(names[::stride]))
    return target


def scene_held_out(source: Path, target: Path) -> Path:
    for file in source.iterdir():
        folder = target / ("val" if file.name.startswith("MunichStreet02") else "train")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.name)
    return target


def compare(data: Path, classes: str, starts: dict[str, dict[str, str]]) -> None:
    for name, settings in starts.items():
        result = roadsight.train(data, data.parent / "out", classes=classes, minutes=float(sys.argv[1]), **settings)
        scores = f"{result.scores.AP:.3f} | {result.scores.AP50:.3f}"
        print(f"| {data.name} | {name} | {result.steps} | {result.seconds:.0f} | {scores} |", flush=True)


if __name__ == "__main__":
    from_model = {"a HIT-UAV model": {"model": "yolov5n", "weights": sys.argv[4]}} if sys.argv[4:] else {}
    print("| data | start | steps | seconds | AP | AP50 |\n| --- | --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        compare(hundred_images(Path(sys.argv[2]), Path(scratch, "hit-uav-100")), "Car,Person,Bicycle", STARTS)
        compare(scene_held_out(Path(sys.argv[3]), Path(scratch, "kit-aerial")), "car", STARTS | from_model)
