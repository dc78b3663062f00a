"""The JSON half of a MODEL folder."""

import hashlib
from contextlib import suppress
from typing import Any, NamedTuple, Self

from pydantic import Field, model_validator

from data_connectors.errors import MissingFileError
from data_connectors.input_config import Scaling, Sizes
from data_connectors.storage import Store
from model_defs.spec import ModelSpec
from roadsight.documents import Frozen, Stored
from roadsight.errors import RoadsightError
from roadsight.inference.prediction import DEFAULT_MIN_SCORE, ExportFormat

WEIGHTS_FILE = "weights.safetensors"
EXPORT_FILES: dict[ExportFormat, tuple[str, ...]] = {"onnx": ("model.onnx",), "openvino": ("model.xml", "model.bin")}


class DetectorConfig(Frozen):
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
    # What training warned of in the split. Left out if empty, as a registry knows a model by its card's hash.
    leaks: tuple[str, ...] = Field((), exclude_if=lambda leaks: not leaks)
    description: str | None = Field(None, exclude_if=lambda key: key is None)  # the file that was given as DATA

    @property
    def source(self) -> str:
        """What to give as DATA to read the same labels again."""
        return f"{self.address.rstrip('/')}/{self.description}" if self.description else self.address


class ImageDigests(Frozen):
    """Each text has a word for each image. Training includes that of the model that the run started from."""

    trained: str  # the start of the file's SHA-256
    validated: str
    trained_pictures: str = ""  # the perceptual hash and the two keys of the boxes' layout, between commas
    dataset_size: int  # in images


class Lineage(Frozen):
    run: str
    steps: int
    config: dict[str, Any]
    data: DataOrigin
    held_out: tuple[str, ...]  # its val images, where the data had no val split
    start_sha256: str | None  # of the weights that it started from
    images: ImageDigests | None = Field(None, exclude_if=lambda images: images is None)  # from version 2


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
    VERSION = 2

    detector: DetectorConfig = Field(alias="blueprint")
    lineage: Lineage | None
    weights_sha256: str
    validation: Validation | None = None
    export: Export | None = None

    @property
    def format_version(self) -> int:
        """A card of version 1 is written back byte for byte, since a registry knows a model by its card's digest."""
        return self.VERSION if self.lineage and self.lineage.images else 1

    @property
    def files(self) -> dict[str, str]:
        """The folder's other files, with their SHA-256."""
        exported = zip(EXPORT_FILES[self.export.format], self.export.sha256, strict=True) if self.export else ()
        return {WEIGHTS_FILE: self.weights_sha256, **dict(exported)}

    @property
    def min_score(self) -> float:
        """The score below which detections are left out unless a caller says otherwise."""
        return (self.validation and self.validation.score_threshold) or DEFAULT_MIN_SCORE


class NextCard(ModelCard):
    """There only while a folder's model is being replaced, or after a kill meanwhile."""

    FILE = "model.next.json"


class StoredModel(NamedTuple):
    card: ModelCard
    weights: bytes
    exported: tuple[bytes, ...] = ()  # the export's files, in the order of `EXPORT_FILES`

    def save(self, store: Store) -> None:
        for key, content in zip(self.card.files, (self.weights, *self.exported), strict=True):
            store.write(key, content)
        self.card.save(store)  # last: a folder with a card is whole


def read_model(store: Store) -> StoredModel:
    """Read a model's folder, and check its files against the digests in its card."""
    if (card := ModelCard.find(store)) is None:
        hint = f"; did you mean {store.locate('model')}?" if store.exists(f"model/{ModelCard.FILE}") else ""
        raise RoadsightError(f"no model at {store.address}: {ModelCard.FILE} is not there{hint}")
    weights = store.read(WEIGHTS_FILE)
    if (digest := hashlib.sha256(weights).hexdigest()) != card.weights_sha256:
        card = _newer_card(store)
        _require_digest(store, WEIGHTS_FILE, digest, card)
    exported = {key: store.read(key) for key in card.files if key != WEIGHTS_FILE}
    for key, content in exported.items():
        _require_digest(store, key, hashlib.sha256(content).hexdigest(), card)
    return StoredModel(card, weights, tuple(exported.values()))


def _newer_card(store: Store) -> ModelCard:
    """That of a replacement which is under way, was killed, or has ended since the card was read."""
    try:
        return ModelCard(**dict(NextCard.load(store)))
    except MissingFileError:
        return ModelCard.load(store)


def _require_digest(store: Store, key: str, digest: str, card: ModelCard) -> None:
    if digest != card.files[key]:
        raise RoadsightError(f"{store.locate(key)} is damaged, or belongs to another {ModelCard.FILE}")


def replace_model(model: StoredModel, store: Store) -> None:
    """Whenever this is killed, the folder reads as the old model or the new. Neither may be an export."""
    if store.exists(NextCard.FILE) and store.exists(ModelCard.FILE):
        with suppress(RoadsightError, MissingFileError):  # a damaged model has nothing to lose
            read_model(store).card.save(store)  # the weights may belong to the card that is about to go
    store.write(NextCard.FILE, model.card.encode())
    model.save(store)
    store.delete(NextCard.FILE)
