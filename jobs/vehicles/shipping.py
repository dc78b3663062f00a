"""Put a trained model in the package."""

from pathlib import Path

from data_connectors.input_config import Scaling
from data_connectors.storage import open_store
from roadsight.inference.card import StoredModel, read_model

_LONG_SIDE = 640


def ship(model: Path, out: Path) -> None:
    """The copy has no lineage or val score, which speak of our data and would be applied to a user's."""
    card, weights, _ = read_model(open_store(model))
    # Its images were resized beforehand. Users' come in any size.
    detector = card.detector.model_copy(update={"scaling": Scaling(long_side=_LONG_SIDE)})
    card = card.model_copy(update={"detector": detector, "lineage": None, "validation": None})
    StoredModel(card, weights).save(open_store(out))
