"""Train, compare and serve detectors of small vehicles."""

from roadsight.api.batch import predict
from roadsight.api.exporting import export
from roadsight.api.inference import evaluate, import_weights, load
from roadsight.api.registry import list_registry, promote, rollback, set_alias
from roadsight.api.repeating import rerun
from roadsight.api.serving import serve
from roadsight.api.studies import ablate, tune
from roadsight.api.training import train
from roadsight.errors import USER_ERRORS, RoadsightError
from roadsight.training.callbacks.base import Callback

__all__ = [
    "USER_ERRORS",
    "Callback",
    "RoadsightError",
    "ablate",
    "evaluate",
    "export",
    "import_weights",
    "list_registry",
    "load",
    "predict",
    "promote",
    "rerun",
    "rollback",
    "serve",
    "set_alias",
    "train",
    "tune",
]
