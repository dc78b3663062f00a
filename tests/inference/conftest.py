import pytest

from data_connectors.images import decode


@pytest.fixture(scope="session")
def pictures(scenes):
    return [decode(path.read_bytes()) for path in sorted((scenes / "images/train").iterdir())]


@pytest.fixture
def fp32(monkeypatch):
    """OpenVINO keeps to fp32 even where the processor has bf16, so that boxes can be compared closely."""
    from roadsight.inference.backends import openvino_network

    monkeypatch.setattr(openvino_network, "has_bf16", lambda: False)
