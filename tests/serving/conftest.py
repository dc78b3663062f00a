import hashlib

import pytest

from data_connectors.framing import Scaling
from data_connectors.storage import open_store
from model_defs.catalog import resolve
from roadsight.inference.card import WEIGHTS_FILE, Blueprint, ModelCard, Validation


@pytest.fixture
def stand_in(tmp_path):
    """Makes MODEL folders whose weights are any bytes, for tests that never run them."""

    def make(weights):
        spec, folder = resolve("yolov5n"), open_store(tmp_path / "sources" / weights.hex())
        anchors = ((8, 8),) * spec.anchor_count
        blueprint = Blueprint(
            name="yolov5n", spec=spec, classes=("car",), anchors=anchors, scaling=Scaling(), context=64
        )
        scores = Validation(AP=0.5, AP50=0.75, AP_small=None, precision=1, recall=1, score_threshold=0.3, images=9)
        digest = hashlib.sha256(weights).hexdigest()
        folder.write(WEIGHTS_FILE, weights)
        ModelCard(blueprint=blueprint, lineage=None, weights_sha256=digest, validation=scores).save(folder)
        return folder.address

    return make
