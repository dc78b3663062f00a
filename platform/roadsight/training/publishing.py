"""`DIR/model`: a copy of one run's model."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress

from data_connectors.errors import MissingFileError
from data_connectors.storage import Store
from roadsight.errors import RoadsightError
from roadsight.inference.card import WEIGHTS_FILE, ModelCard, NextCard, read_model, replace_model
from roadsight.training.run import RunResult, run_store


def publish(result: RunResult, out: Store) -> str:
    """Make a finished run's model the one at `out/model`, and return that address."""
    require_replaceable_model(out)  # again: the run may have taken days
    target = out.child("model")
    replace_model(read_model(run_store(out, result.run).child("model")), target)
    return target.address


def require_replaceable_model(out: Store) -> None:
    """`out/model` may be replaced only while a run keeps its own copy of what is there."""
    if not _is_replaceable(out):
        raise RoadsightError(
            f"{out.locate('model')} holds files with no copy in runs/, so it will not be replaced; "
            "move it, or use another --out"
        )


def _is_replaceable(out: Store) -> bool:
    folder = out.child("model")
    if out.exists("model"):
        return False
    try:
        card = ModelCard.find(folder) or NextCard.find(folder)
    except RoadsightError:  # another program's model.json
        return False
    if card is None:
        return folder.is_empty()
    original = ModelCard.find(run_store(out, card.lineage.run).child("model")) if card.lineage else None
    if original is None or dict(original) != dict(card):
        return False
    if not folder.exists(WEIGHTS_FILE):
        return True
    digest = hashlib.sha256(folder.read(WEIGHTS_FILE)).hexdigest()
    return digest == card.weights_sha256 or digest in _weights_of_runs(out)


def _weights_of_runs(out: Store) -> Iterator[str]:
    with suppress(MissingFileError):
        for key in out.child("runs").versions():
            match key.split("/"):
                case [run, "model", ModelCard.FILE]:
                    yield ModelCard.load(run_store(out, run).child("model")).weights_sha256
