class ModelError(Exception):
    """A model that cannot be built as asked. The message is written for the user."""
