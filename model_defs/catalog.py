"""Models by name: a baseline, then any changes, as in `yolov5s+p2+eiou`."""

import difflib
from collections.abc import Mapping
from typing import TypeVar

from model_defs.errors import ModelError
from model_defs.papers import song
from model_defs.spec import Change, ModelSpec

BASELINES = {
    "yolov5n": ModelSpec(depth=0.33, width=0.25),
    "yolov5s": ModelSpec(depth=0.33, width=0.50),
    "yolov5m": ModelSpec(depth=0.67, width=0.75),
    "yolov5l": ModelSpec(depth=1.00, width=1.00),
    "yolov5x": ModelSpec(depth=1.33, width=1.25),
}

CHANGES: dict[str, Change] = {"eiou": song.eiou, "p2": song.p2}

T = TypeVar("T")


def resolve(name: str) -> ModelSpec:
    baseline, *changes = (part.strip().lower() for part in name.split("+"))
    spec = _look_up("model", baseline, BASELINES)
    for change in changes:
        changed = _look_up("model change", change, CHANGES)(spec)
        if changed == spec:
            raise ModelError(f"'{change}' changes nothing in '{name}': the model has it already")
        spec = changed
    return spec


def _look_up(kind: str, name: str, known: Mapping[str, T]) -> T:
    if name in known:
        return known[name]
    hint = "".join(f" Did you mean '{near}'?" for near in difflib.get_close_matches(name, known, n=1))
    raise ModelError(f"unknown {kind} '{name}'.{hint} Known: {', '.join(known)}")
