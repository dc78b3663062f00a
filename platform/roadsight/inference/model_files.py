"""Networks to and from MODEL folders. Weights are safetensors, so loading one runs no code."""

import hashlib
from collections.abc import Mapping

import safetensors.torch
import torch
from torch import Tensor

from data_connectors.storage import Store
from model_defs.build import build_detector
from model_defs.detector import Detector
from model_defs.user_blocks import NO_BLOCKS, BlockFile
from roadsight.errors import RoadsightError
from roadsight.inference.card import WEIGHTS_FILE, DetectorConfig, Lineage, ModelCard, StoredModel


def build(detector: DetectorConfig, blocks: BlockFile = NO_BLOCKS) -> Detector:
    """Build the network that `detector` describes, with random weights."""
    return build_detector(detector.spec, len(detector.classes), detector.anchors, blocks)


def pack(tensors: Mapping[str, Tensor]) -> bytes:
    """Serialise tensors as a safetensors file."""
    return safetensors.torch.save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})


def save_model(store: Store, model: Detector, detector: DetectorConfig, lineage: Lineage | None) -> None:
    """Write a model's weights, and then its card."""
    weights = pack(model.state_dict())
    store.write(WEIGHTS_FILE, weights)
    ModelCard(detector=detector, lineage=lineage, weights_sha256=hashlib.sha256(weights).hexdigest()).save(store)


def load_network(stored: StoredModel, blocks: BlockFile = NO_BLOCKS) -> Detector:
    """Build a stored model's network, and load its weights."""
    with torch.random.fork_rng(devices=[]):
        model = build(stored.card.detector, blocks)
    try:
        model.load_state_dict(safetensors.torch.load(stored.weights))
    except RuntimeError as error:
        cause = "; have its blocks changed since it was trained?" if stored.card.detector.spec.user_blocks else ""
        raise RoadsightError(f"the model's weights do not fit the network in its {ModelCard.FILE}{cause}") from error
    return model
