"""Networks to and from MODEL folders. Weights are safetensors, so loading one runs no code."""

import hashlib
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor

from data_connectors.storage import Store
from model_defs.detector import Detector
from roadsight.errors import RoadsightError
from roadsight.inference.card import WEIGHTS_FILE, Blueprint, Lineage, ModelCard, read_verified_weights


def build(blueprint: Blueprint) -> Detector:
    return Detector(blueprint.spec, len(blueprint.classes), blueprint.anchors)


def pack(tensors: Mapping[str, Tensor]) -> bytes:
    return safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


def save_model(store: Store, model: Detector, blueprint: Blueprint, lineage: Lineage | None) -> None:
    weights = pack(model.state_dict())
    store.write(WEIGHTS_FILE, weights)
    ModelCard(blueprint=blueprint, lineage=lineage, weights_sha256=hashlib.sha256(weights).hexdigest()).save(store)


def read_weights(store: Store, card: ModelCard) -> dict[str, Tensor]:
    return safetensors.torch.load(read_verified_weights(store, card))


def load_network(store: Store, card: ModelCard) -> Detector:
    model = build(card.blueprint)
    try:
        model.load_state_dict(read_weights(store, card))
    except RuntimeError as error:
        raise RoadsightError(
            f"the weights in {store.address} do not fit the network in its {ModelCard.FILE}"
        ) from error
    return model
