"""A save that goes wrong leaves the checkpoint before it."""

import resource
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

import roadsight
from roadsight.training import checkpoint
from roadsight.training.run import CHECKPOINT_FILE
from tests.support import TINY

SETTINGS = TINY | {"steps": 14}  # checkpoints at steps 10 and 14

DIE_IN_THE_SECOND_SAVE = f"""
import os, signal, sys, roadsight
large = []
def fsync(file):
    large.append(os.fstat(file).st_size > 1 << 20)
    if sum(large) == 2:
        os.kill(os.getpid(), signal.SIGKILL)
os.fsync = fsync
roadsight.train(*sys.argv[1:], **{SETTINGS})
"""


@pytest.fixture(scope="module")
def unbroken(scenes, tmp_path_factory):
    return roadsight.train(scenes, tmp_path_factory.mktemp("unbroken"), **SETTINGS)


@pytest.fixture
def resumes(scenes, unbroken, monkeypatch):
    def check(out):
        monkeypatch.undo()
        starts, resume = [], checkpoint.resume
        monkeypatch.setattr(checkpoint, "resume", lambda *given: starts.append(resume(*given).step) or resume(*given))
        assert roadsight.train(scenes, out, **SETTINGS).worker_weights == unbroken.worker_weights
        assert starts == [10]

    return check


@pytest.mark.slow
def test_a_kill_during_a_save(scenes, tmp_path, resumes):
    assert subprocess.run([sys.executable, "-c", DIE_IN_THE_SECOND_SAVE, scenes, tmp_path]).returncode == -9
    assert list(tmp_path.rglob(".*.draft*"))
    resumes(tmp_path)
    assert not list(tmp_path.rglob(".*.draft*"))


@pytest.mark.parametrize("room", [0, 1 << 20], ids=["for the curves", "for a checkpoint"])
def test_a_disk_with_no_room(scenes, tmp_path, monkeypatch, resumes, room):
    save, limits = checkpoint.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_and_fill_the_disk(*given):
        save(*given)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))

    monkeypatch.setattr(checkpoint, "save", save_and_fill_the_disk)
    try:
        with pytest.raises(roadsight.USER_ERRORS, match=r"cannot write .* too large"):
            roadsight.train(scenes, tmp_path, **SETTINGS)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumes(tmp_path)


def test_an_upload_that_breaks_off_halfway(scenes, s3_prefix, monkeypatch, resumes):
    import boto3

    save = checkpoint.save

    def save_half_of_the_second(store, *given):
        if not store.exists(CHECKPOINT_FILE):
            return save(store, *given)
        address = urlsplit(store.locate(CHECKPOINT_FILE))
        place = {"Bucket": address.netloc, "Key": address.path[1:]}
        url = urlsplit(boto3.Session().client("s3").generate_presigned_url("put_object", place))
        with socket.create_connection((url.hostname, url.port)) as connection:
            head = f"PUT {url.path}?{url.query} HTTP/1.1\r\nHost: {url.netloc}\r\nContent-Length: {20 << 20}\r\n\r\n"
            connection.sendall(head.encode() + bytes(10 << 20))
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(12)[9:] not in (b"200", b"403")  # refused for its length, and not its signature
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "save", save_half_of_the_second)
    with pytest.raises(KeyboardInterrupt):
        roadsight.train(scenes, s3_prefix, **SETTINGS)
    resumes(s3_prefix)
