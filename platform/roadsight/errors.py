from data_connectors.errors import DataError
from model_defs.errors import ModelError


class RoadsightError(Exception):
    """A request that cannot be met. The message is written for the user."""


# Errors that name their cause, and so are shown without a traceback.
USER_ERRORS = (RoadsightError, DataError, ModelError)
