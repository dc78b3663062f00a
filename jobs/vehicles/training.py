"""Train in two parts. The first leaves some footage out, so that it shows how the model does where it is new."""

from pathlib import Path
from typing import Any

import roadsight
from roadsight.training.run import RunResult

from .assembly import assemble
from .sources import CLASSES

VAL = r"overpass/.*/test[23]_mp4"  # two sites, which neither part trains on
LEFT_OUT = r"overpass/|kit-aerial/MunichStreet02"  # of the first part

_SECOND_PART = 0.25  # of the steps
_SETTINGS: dict[str, Any] = {
    "model": "roadsight-n",
    "classes": CLASSES,
    "augment": {
        "mosaic_chance": 0.7,
        "near_objects": 0.6,
        "mixup": 0.1,
        "zoom": 0.6,
        "hue": 0.04,
        "saturation": 0.8,
        "brightness": 0.25,
        "contrast": 0.5,
    },
}


def assemble_parts(work: Path) -> None:
    assemble(work, work / "first/data", VAL, LEFT_OUT)
    assemble(work, work / "second/data", VAL)


def train_parts(work: Path, steps: int, **size: Any) -> RunResult:
    """Leaves `first/model` and `second/model` in `work`. `size` has the window and the batch. The same call resumes."""

    def part(name: str, steps: int, rate: float, **start: Any) -> RunResult:
        optimizer = {"learning_rate": rate, "weight_decay": 0.08}
        return roadsight.train(
            work / name / "data", work / name, steps=steps, optimizer=optimizer, **start, **size, **_SETTINGS
        )

    later = round(_SECOND_PART * steps)
    first = part("first", steps - later, rate=3e-3)
    return part("second", later, rate=1e-3, weights=first.model)
