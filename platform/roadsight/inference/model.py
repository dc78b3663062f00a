"""Open the MODEL that a user names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from data_connectors.storage import Address
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.inference.card import ModelCard, StoredModel, read_model
from roadsight.inference.shipped import model_store

if TYPE_CHECKING:
    from roadsight.inference.predictor import Predictor


class Model(NamedTuple):
    """A model's checked files. It needs no torch until it runs, and can be sent to a worker."""

    stored: StoredModel
    blocks: BlockFile

    @property
    def card(self) -> ModelCard:
        return self.stored.card

    def predictor(self, **options: Any) -> Predictor:
        """Load the network. The `options` are those of `Predictor.load`."""
        from roadsight.inference.predictor import Predictor

        return Predictor.load(self.stored, self.blocks, **options)


def open_model(address: Address, blocks: BlockFile = NO_BLOCKS) -> Model:
    """Read and check a model.

    Args:
        address: Its folder, local or on S3, or the name of the shipped model.
        blocks: The user's own blocks, for a model that uses them.
    """
    return Model(read_model(model_store(address)), blocks)
