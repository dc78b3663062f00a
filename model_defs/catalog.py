"""Models by name: one of `MODELS`, then any changes, as in `yolov5s+cam+nhn+se-inside`."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping
from functools import partial, reduce

from pydantic import ValidationError

from model_defs import own
from model_defs.errors import ModelError
from model_defs.papers import song, zhang, zhao, zhou
from model_defs.spec import SCALES, YOLO_FAMILIES, Change, ModelSpec, Scale

CHANGES: dict[str, Change] = song.CHANGES | song.COMPARISONS | zhou.CHANGES | zhao.CHANGES | zhang.CHANGES | own.CHANGES

_TIMM = "timm:"


def _with(spec: ModelSpec, changes: Iterable[str]) -> ModelSpec:
    return reduce(lambda changed, name: CHANGES[name](changed), changes, spec)


_YOLOV5 = {f"yolov5{scale}": ModelSpec.model_validate({"family": "yolov5", **size}) for scale, size in SCALES.items()}
_TINY = ModelSpec(family="yolov4-tiny", strides=(16, 32))
_FULL_MODELS = {"song": song.FULL_MODEL, "zhou": zhou.FULL_MODEL, "zhang": zhang.FULL_MODEL}

MODELS: dict[str, ModelSpec] = {
    **{f"roadsight-{scale}": _with(_YOLOV5[f"yolov5{scale}"], own.FULL_MODEL) for scale in "ns"},
    **_YOLOV5,
    **{f"{paper}-{name}": _with(spec, full) for paper, full in _FULL_MODELS.items() for name, spec in _YOLOV5.items()},
    **{f"{name}-{change}": _with(spec, [change]) for change in song.COMPARISONS for name, spec in _YOLOV5.items()},
    "yolov4-tiny": _TINY,
    "zhao-yolov4-tiny": _with(_TINY, zhao.FULL_MODEL),
    "yolov4": ModelSpec(family="yolov4"),
    "yolov3": ModelSpec(family="yolov3"),
    "faster-rcnn": ModelSpec(family="faster-rcnn"),
    "faster-rcnn-zf": ModelSpec(family="faster-rcnn-zf"),
    "ssd": ModelSpec(family="ssd"),
}


def resolve(name: str, user_blocks: Collection[str] = ()) -> ModelSpec:
    """Turn a name such as yolov5s+p2 into a spec. Its changes may include the names in `user_blocks`."""
    model, *changes = (part.strip().lower() for part in name.split("+"))
    if model not in MODELS:
        raise ModelError(f"unknown model '{model}'.{_suggestion(model, MODELS)} `roadsight models` lists them all")
    known = CHANGES | {f"scale-{scale}": partial(_scaled, scale=scale) for scale in SCALES}
    if clashes := known.keys() & set(user_blocks):
        raise ModelError(f"your block '{min(clashes)}' has the name of a built-in change; rename it")
    known |= {block: partial(_with_user_block, block=block) for block in user_blocks}

    spec = MODELS[model]
    for change in changes:
        apply = _find_change(change, known)
        try:
            changed = apply(spec)
            if changed == spec:
                raise ModelError("the model has it already")
        except ModelError as reason:
            raise ModelError(f"'{change}' cannot apply in '{name}': {reason}") from None
        spec = changed
    return spec


def rescaled(name: str, scale: Scale) -> str:
    """The name of the same model at another depth and width. torchvision's detectors have only one."""
    model, *changes = (part.strip().lower() for part in name.split("+"))
    changes = [change for change in changes if not change.startswith("scale-")]
    if re.search("yolov5[nsmlx]", model):
        model = re.sub("(?<=yolov5).", scale, model)
    elif model.startswith("roadsight-") and scale in "ns":
        model = f"roadsight-{scale}"
    elif model in MODELS and MODELS[model].is_yolo and (scale != "l" or model.startswith("roadsight-")):
        changes.insert(0, f"scale-{scale}")
    return "+".join([model, *changes])


def _find_change(name: str, known: Mapping[str, Change]) -> Change:
    if name.startswith(_TIMM):
        return partial(_with_timm_backbone, backbone=name.removeprefix(_TIMM))
    if name not in known:
        raise ModelError(
            f"unknown model change '{name}'.{_suggestion(name, known)} Known: {', '.join(known)}, timm:NAME"
        )
    return known[name]


def _suggestion(name: str, known: Iterable[str]) -> str:
    return "".join(f" Did you mean '{near}'?" for near in difflib.get_close_matches(name, known, n=1))


def _scaled(spec: ModelSpec, scale: Scale) -> ModelSpec:
    return spec.changed(*YOLO_FAMILIES, **SCALES[scale])


def _with_user_block(spec: ModelSpec, block: str) -> ModelSpec:
    return spec.changed(*YOLO_FAMILIES, user_blocks=tuple(dict.fromkeys([*spec.user_blocks, block])))


def _with_timm_backbone(spec: ModelSpec, backbone: str) -> ModelSpec:
    try:
        return spec.changed(*YOLO_FAMILIES, timm_backbone=backbone.removeprefix("timm/"))
    except ValidationError:
        raise ModelError("give a model's name in timm, as in timm:resnet18.a1_in1k") from None
