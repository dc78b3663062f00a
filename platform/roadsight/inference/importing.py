"""Make a MODEL from a YOLOv5 checkpoint or from Darknet weights."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from data_connectors.input_config import Scaling
from data_connectors.storage import Store
from model_defs.catalog import resolve
from model_defs.errors import ModelError
from model_defs.importers import Imported
from model_defs.importers.darknet import read_darknet
from model_defs.importers.yolov5 import read_yolov5
from model_defs.spec import SCALES, ModelSpec
from roadsight.documents import validate
from roadsight.inference.card import DetectorConfig
from roadsight.inference.model_files import build, save_model


def import_weights(
    content: bytes, name: str, out: Store, classes: Sequence[str] | None, cfg: str | None
) -> DetectorConfig:
    """Convert a YOLOv5 or Darknet file's `content` to the architecture `name`, and save it in `out`."""
    spec = resolve(name)
    imported = read_yolov5(content) if spec.family == "yolov5" else read_darknet(content, spec, cfg)
    if classes is not None and len(classes) != len(imported.classes):
        raise ModelError(f"it has {len(imported.classes)} classes, and {len(classes)} names are given")
    fields = {"name": name, "spec": spec, "classes": classes or imported.classes, "anchors": imported.anchors}
    size = imported.image_size
    detector = validate(DetectorConfig, {**fields, "scaling": Scaling(long_side=size), "context": size}, "the weights")
    model = build(detector)
    _require_fit(model.state_dict(), imported, spec, name)
    model.load_state_dict(imported.tensors, strict=False)
    save_model(out, model, detector, lineage=None)
    return detector


def _require_fit(state: Mapping[str, Tensor], imported: Imported, spec: ModelSpec, name: str) -> None:
    ours = {(key, tensor.shape) for key, tensor in state.items() if tensor.ndim}
    theirs = {(key, tensor.shape) for key, tensor in imported.tensors.items() if tensor.ndim}
    if ours != theirs:
        stem = len(imported.tensors.get("backbone.stem.conv.weight", ()))
        widths = {scale: spec.model_copy(update=size).channels(2) for scale, size in SCALES.items()}
        hint = "".join(
            f"; its width is that of yolov5{s}" for s, width in widths.items() if width == stem != spec.channels(2)
        )
        raise ModelError(
            f"it is not a {name}: {len(ours ^ theirs)} tensors differ, such as {min(ours ^ theirs)[0]}{hint}"
        )
