"""The JSON half of a MODEL folder."""

import hashlib
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from data_connectors.framing import Scaling, Sizes
from data_connectors.storage import Store
from model_defs.spec import ModelSpec
from roadsight.documents import Frozen, Stored
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import DEFAULT_MIN_SCORE, ExportFormat

WEIGHTS_FILE = "weights.safetensors"
EXPORT_FILES: dict[ExportFormat, tuple[str, ...]] = {"onnx": ("model.onnx",), "openvino": ("model.xml", "model.bin")}


class Blueprint(Frozen):
    """All that is needed to build a network and to feed it."""

    name: str
    spec: ModelSpec
    classes: tuple[str, ...] = Field(min_length=1)
    anchors: tuple[tuple[float, float], ...]
    scaling: Scaling
    context: int = Field(gt=0)  # the longer side of the samples that it was trained on
    sizes: Sizes | None = None  # in the data that it was trained on; unknown for imported weights

    @model_validator(mode="after")
    def _anchors_fit_levels(self) -> Self:
        needed = self.spec.anchor_count
        if len(self.anchors) != needed:
            raise ValueError(f"{self.name} needs {needed} anchors, and {len(self.anchors)} are given")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("two classes have the same name")
        return self


class DataOrigin(Frozen):
    address: str
    format: str
    fingerprint: str
    synthetic: bool


class Lineage(Frozen):
    run: str
    steps: int
    config: dict[str, Any]
    data: DataOrigin
    held_out: tuple[str, ...]  # its val images, where the data had no val split
    start_sha256: str | None  # of the weights that it started from


class Validation(Frozen):
    """How the model scored on the val split of the data that it was trained on."""

    AP: float | None
    AP50: float | None
    AP_small: float | None
    precision: float | None
    recall: float | None
    score_threshold: float | None  # gave the best F1
    images: int


class Export(Frozen):
    """The network for another runtime, kept beside the weights that it was made from."""

    format: ExportFormat
    int8: bool
    sha256: tuple[str, ...]  # of each of the format's files

    @model_validator(mode="after")
    def _has_each_file(self) -> Self:
        if len(self.sha256) != len(EXPORT_FILES[self.format]):
            raise ValueError(f"expected a SHA-256 for each of {', '.join(EXPORT_FILES[self.format])}")
        return self


class ModelCard(Stored):
    FILE = "model.json"

    blueprint: Blueprint
    lineage: Lineage | None
    weights_sha256: str
    validation: Validation | None = None
    export: Export | None = None

    @property
    def files(self) -> dict[str, str]:
        """The folder's other files, with their SHA-256."""
        exported = zip(EXPORT_FILES[self.export.format], self.export.sha256, strict=True) if self.export else ()
        return {WEIGHTS_FILE: self.weights_sha256, **dict(exported)}

    @property
    def min_score(self) -> float:
        """The score below which detections are left out unless a caller says otherwise."""
        return (self.validation and self.validation.score_threshold) or DEFAULT_MIN_SCORE


def _read_card(store: Store) -> ModelCard:
    if card := ModelCard.find(store):
        return card
    hint = f"; did you mean {store.locate('model')}?" if store.exists(f"model/{ModelCard.FILE}") else ""
    raise RoadsightError(f"no model at {store.address}: {ModelCard.FILE} is not there{hint}")


class StoredModel(NamedTuple):
    card: ModelCard
    weights: bytes
    exported: tuple[bytes, ...] = ()  # the export's files, in the order of `EXPORT_FILES`

    def save(self, store: Store) -> None:
        for key, content in zip(self.card.files, (self.weights, *self.exported), strict=True):
            store.write(key, content)
        self.card.save(store)  # last: a folder with a card is whole


def read_model(store: Store) -> StoredModel:
    card = _read_card(store)
    weights, *exported = (_read_checked(store, key, sha256) for key, sha256 in card.files.items())
    return StoredModel(card, weights, tuple(exported))


def _read_checked(store: Store, key: str, sha256: str) -> bytes:
    content = store.read(key)
    if hashlib.sha256(content).hexdigest() != sha256:
        raise RoadsightError(f"{store.locate(key)} is damaged, or belongs to another {ModelCard.FILE}")
    return content


def copy_model(source: Store, target: Store) -> None:
    read_model(source).save(target)
