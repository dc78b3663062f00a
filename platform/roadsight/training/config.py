"""Every setting of a run. What is left as None is chosen from the data."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from data_connectors.augment.config import AugmentConfig, Fraction
from data_connectors.dataset import class_key
from data_connectors.relabel import LabelConfig
from model_defs.anchors import Fitting
from model_defs.catalog import rescaled, resolve
from model_defs.spec import LossConfig, ModelSpec, Scale
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.documents import Frozen, merge
from roadsight.training.recipes import RECIPES, Recipe

LENGTHS = ("epochs", "minutes", "steps")
ANCHORED_MODEL = "yolov5n"  # stands in for the default where anchors are the subject
ANCHOR_SETTINGS = ("anchors", "anchors_per_level", "anchor_scale", "loss.anchor_ratio")

_Side = Annotated[int, Field(ge=32, le=8192)]
_LEARNING_RATES = {"muon": 6e-3, "adamw": 2e-3, "adam": 1e-3, "sgd": 1e-2}


class OptimizerConfig(Frozen):
    name: Literal["muon", "adamw", "adam", "sgd"] = "muon"
    learning_rate: PositiveFloat | None = None
    momentum: float = Field(0.9, gt=0, lt=1)
    weight_decay: float | None = Field(None, ge=0)
    pretrained_rate: PositiveFloat = 0.2  # the share of the learning rate that a pretrained timm backbone gets

    @property
    def peak_rate(self) -> float:
        return self.learning_rate or _LEARNING_RATES[self.name]

    @property
    def decay(self) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        return 0.05 if self.name in ("muon", "adamw") else 5e-4  # the first two decouple it from the gradient


class ScheduleConfig(Frozen):
    # Or steps: pairs of the share of the run at which one begins, and its share of the peak rate.
    shape: Literal["linear", "cosine"] | tuple[tuple[Fraction, Fraction], ...] = "linear"
    warmup: float = Field(0.05, ge=0, lt=1)  # a share of the run
    final: float = Field(0.02, ge=0, le=1)  # a share of the peak rate


class MlflowConfig(Frozen):
    uri: str
    experiment: str = Field("roadsight", min_length=1)

    @field_validator("uri")
    @classmethod
    def _is_a_server_with_no_password(cls, uri: str) -> str:
        parts = urlsplit(uri)
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise ValueError("expected a server's address, such as http://127.0.0.1:5000")
        if "@" in parts.netloc:
            raise ValueError(
                "settings are stored with the model, so give credentials in MLFLOW_TRACKING_USERNAME and "
                "MLFLOW_TRACKING_PASSWORD"
            )
        return uri


class TrainConfig(Frozen):
    model: str = "roadsight-n"
    scale: Scale | None = None  # replaces the model's own
    weights: str | None = None  # a MODEL to start from
    pretrained: bool = True  # whether a timm backbone starts from its published weights
    classes: tuple[str, ...] | None = Field(None, min_length=1)
    labels: LabelConfig = LabelConfig()
    recipe: Recipe = "windows"

    epochs: PositiveInt | None = None
    minutes: PositiveFloat | None = None
    steps: PositiveInt | None = None

    batch: PositiveInt | None = None
    layout: Literal["windows", "frames"] = "windows"
    image_size: _Side | None = None
    window: _Side | None = None
    anchors: Literal["auto", "coco"] | Fitting | tuple[tuple[PositiveFloat, PositiveFloat], ...] = "auto"
    anchors_per_level: int = Field(3, ge=1, le=9)
    anchor_scale: float = Field(1.0, ge=0.1, le=10)  # multiplies each anchor's sides
    seed: int = Field(0, ge=0, lt=2**32)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    ema: bool = True
    compile: bool = False  # on a GPU: torch.compile for the layers between our fused norms, and for the loss
    sync_batch_norm: bool = False  # over several GPUs

    optimizer: OptimizerConfig = OptimizerConfig()
    schedule: ScheduleConfig = ScheduleConfig()
    augment: AugmentConfig = AugmentConfig()
    loss: LossConfig = LossConfig()
    mlflow: MlflowConfig | None = None

    @property
    def model_name(self) -> str:
        return rescaled(self.model, self.scale) if self.scale else self.model

    def spec(self, blocks: BlockFile = NO_BLOCKS) -> ModelSpec:
        spec = resolve(self.model_name, blocks.blocks)
        return spec.model_copy(update={"anchors_per_level": self.anchors_per_level}) if spec.anchor_count else spec

    @field_validator("weights", mode="before")
    @classmethod
    def _path_as_text(cls, given: Any) -> Any:
        return os.fspath(given) if isinstance(given, os.PathLike) else given

    @model_validator(mode="before")
    @classmethod
    def _start_from_recipe(cls, given: Any) -> Any:
        return merge(RECIPES.get(str(given.get("recipe")), {}), given) if isinstance(given, Mapping) else given

    @field_validator("classes", mode="before")
    @classmethod
    def _split_on_commas(cls, given: Any) -> Any:
        return [name.strip() for name in given.split(",") if name.strip()] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if sum(getattr(self, name) is not None for name in LENGTHS) > 1:
            raise ValueError("give only one of epochs, minutes and steps")
        if self.layout == "frames" and (self.window is not None or self.image_size is None):
            raise ValueError("whole frames take an image_size and no window")
        if self.classes and len(set(map(class_key, self.classes))) < len(self.classes):
            raise ValueError("a class is named twice")
        return self


def override(settings: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Lay settings over others. A length replaces the earlier one, whatever its unit."""
    if any(name in overrides for name in LENGTHS):
        settings = {key: value for key, value in settings.items() if key not in LENGTHS}
    return merge(settings, overrides)
