"""Train, compare and serve detectors of small vehicles."""

from roadsight.api import ablate, evaluate, import_weights, load, train
from roadsight.errors import USER_ERRORS, RoadsightError

__all__ = ["USER_ERRORS", "RoadsightError", "ablate", "evaluate", "import_weights", "load", "train"]
