class DataError(Exception):
    """Data that cannot be used as given. The message is written for the user."""


class StorageError(DataError):
    """A folder or bucket that cannot be read or written."""


class MissingFileError(StorageError):
    """The storage answered, and has no such file."""


class ImageError(DataError):
    """Bytes that are not a whole image of a supported kind and size."""
