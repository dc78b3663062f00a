"""Networks that were converted for OpenVINO, kept on the local disk. A conversion takes longer than many frames."""

import hashlib
import logging
import zipfile
from contextlib import suppress
from pathlib import Path

import torch

import model_defs
from data_connectors.cache_folder import cache_folder
from data_connectors.errors import StorageError
from data_connectors.storage import LocalStore
from model_defs.user_blocks import BlockFile
from roadsight.inference.backends import conversion
from roadsight.inference.backends.openvino_library import ov
from roadsight.inference.card import EXPORT_FILES, StoredModel
from roadsight.inference.model_files import load_network

MAX_KEPT = 16

_log = logging.getLogger(__name__)


def converted(stored: StoredModel, blocks: BlockFile) -> tuple[bytes, ...]:
    """Return a model's OpenVINO files from the cache, converting it first if need be."""
    path, names = cache_folder() / "networks" / f"{_key(stored, blocks)}.zip", EXPORT_FILES["openvino"]
    # Absent or damaged, it is made again.
    with suppress(OSError, KeyError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return tuple(map(archive.read, names))

    files = conversion.to_openvino(load_network(stored, blocks))
    try:
        with LocalStore(str(path.parent)).drafted(path.name) as draft, zipfile.ZipFile(draft, "w") as archive:
            for name, content in zip(names, files, strict=True):
                archive.writestr(name, content)
    except StorageError as error:
        _log.warning("The converted network is not kept for next time: %s", error)
    with suppress(OSError):  # another process may be tidying too
        for old in sorted(path.parent.glob("*.zip"), key=lambda kept: kept.stat().st_mtime_ns)[:-MAX_KEPT]:
            old.unlink()
    return files


def _key(stored: StoredModel, blocks: BlockFile) -> str:
    """Changes with the model, and with any code that builds or converts it."""
    card = stored.card
    about = (card.weights_sha256, card.detector.model_dump_json(), blocks.digest, torch.__version__, ov.__version__)
    digest = hashlib.sha256(repr(about).encode())
    for folder in (Path(model_defs.__path__[0]), Path(__file__).parent):
        for source in sorted(folder.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:32]
