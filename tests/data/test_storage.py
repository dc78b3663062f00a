import os

import pytest

from data_connectors.errors import MissingFileError, StorageError
from data_connectors.reader import open_dataset
from data_connectors.storage import open_store
from tests.s3_server import HAS_SEAWEEDFS


@pytest.fixture(params=["local", "s3"])
def store(request, tmp_path):
    return open_store(tmp_path / "new" if request.param == "local" else request.getfixturevalue("s3_prefix"))


def test_files_round_trip(store):
    with pytest.raises(MissingFileError):
        store.versions()
    for key, content in {"a b/路+1.txt": b"content", "empty": b"", ".hidden/x": b"x"}.items():
        store.write(key, content)
    before = store.versions()
    assert set(before) == {"a b/路+1.txt", "empty"}
    assert store.child("a b").read("路+1.txt", first_bytes=3) == b"con"
    assert [store.read_end("a b/路+1.txt", count) for count in (3, 99)] == [b"ent", b"content"]
    assert store.exists("empty")

    store.write("empty", b"changed")
    assert store.versions()["empty"] != before["empty"]
    store.delete("empty")
    assert not store.exists("empty")
    with pytest.raises(MissingFileError, match="empty does not exist"):
        store.read("empty")


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    store = open_store(tmp_path)
    store.write("file", b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(StorageError, match="No space left"):
        store.write("file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    open_store(tmp_path).write("elsewhere/a", b"")
    (tmp_path / "set").mkdir()
    (tmp_path / "set/images").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "set/loop").symlink_to(tmp_path / "set")
    assert list(open_store(tmp_path / "set").versions()) == ["images/a"]


def test_a_dataset_reads_the_same_from_s3(scenes, s3_scenes):
    local, remote = (
        [(r.key, r.split, r.width, r.boxes.tolist()) for r in open_dataset(address).records]
        for address in (scenes, s3_scenes)
    )
    assert remote == local


def test_a_missing_bucket_is_named(s3_server):
    with pytest.raises(StorageError, match="no bucket 'absent'"):
        open_dataset("s3://absent/data")


@pytest.mark.skipif(not HAS_SEAWEEDFS, reason="moto's server accepts any credentials")
@pytest.mark.parametrize("variable", ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
def test_wrong_credentials_are_named(s3_scenes, monkeypatch, variable):
    monkeypatch.setenv(variable, "wrong")
    with pytest.raises(StorageError, match=f"access refused.*{variable}"):
        open_dataset(s3_scenes)
