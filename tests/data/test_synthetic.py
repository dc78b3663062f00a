import pytest

from data_connectors.errors import DataError
from data_connectors.images import encode_jpeg
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from data_connectors.synthetic import Scenes, generate


def test_scenes_are_marked_synthetic_and_have_the_sizes_asked_for(tmp_path):
    generate(open_store(tmp_path), Scenes(images=20, size=256, shortest=10, longest=230))
    dataset = open_dataset(tmp_path)
    lengths = [max(x2 - x1, y2 - y1) for record in dataset.records for x1, y1, x2, y2 in record.boxes]
    assert dataset.synthetic
    assert not dataset.problems
    assert 9.99 < min(lengths) < 12
    assert 180 < max(lengths) < 230.01


def test_generating_again_overwrites_nothing(tmp_path):
    store = open_store(tmp_path)
    generate(store, Scenes(images=5))
    before = store.versions()
    generate(store, Scenes(images=5))
    with pytest.raises(DataError, match="already holds other files"):
        generate(store, Scenes(images=5, seed=1))
    assert store.versions() == before


def test_scenes_that_were_stopped_are_no_dataset_until_they_are_finished(tmp_path, monkeypatch):
    store, scenes = open_store(tmp_path), Scenes(images=5, size=64)
    with monkeypatch.context() as patch:
        jpegs = iter([encode_jpeg] * 3)
        patch.setattr("data_connectors.synthetic.encode_jpeg", lambda pixels: next(jpegs)(pixels))
        with pytest.raises(StopIteration):
            generate(store, scenes)
    with pytest.raises(DataError, match="only part of a dataset"):
        open_dataset(tmp_path)
    generate(store, scenes)
    assert len(open_dataset(tmp_path).records) == 5
