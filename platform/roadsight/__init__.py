"""Train, compare and serve detectors of small vehicles."""

from roadsight.api import ablate, evaluate, load, train
from roadsight.errors import USER_ERRORS, RoadsightError

__all__ = ["USER_ERRORS", "RoadsightError", "ablate", "evaluate", "load", "train"]
