"""Faults and refusals of a real S3 server."""

import os
import ssl
import time
from pathlib import Path

import boto3
import pytest
import trustme

from data_connectors.errors import StorageError
from data_connectors.storage import open_store, s3_client
from tests.flaky_proxy import flaky_proxy
from tests.s3_server import HAS_SEAWEEDFS

CONTENT = os.urandom(1 << 20)
THREE_PARTS = CONTENT * 17 + b"end"

needs_rights = pytest.mark.skipif(not HAS_SEAWEEDFS, reason="moto's server lets anybody do anything")


@pytest.fixture
def store(s3_prefix, monkeypatch, tmp_path):
    monkeypatch.setattr(s3_client, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (store := open_store(s3_prefix)).write("file", CONTENT)
    return store


def in_turn(*faults, where=""):
    waiting = iter(faults)
    return lambda method, path: next(waiting, None) if where in f"{method} {path}" else None


def upload(store, key, content):
    with store.drafted(key) as path:
        path.write_bytes(content)


def download(store, key):
    with store.on_disk(key) as path:
        return path.read_bytes()


def test_patience_counts_from_the_first_fault(store, monkeypatch):
    monkeypatch.setattr(s3_client, "_PATIENCE_SECONDS", 0.4)
    with flaky_proxy(delay=0.5) as proxy:
        for content in (b"first", b"second"):
            proxy.plan = in_turn("503")
            upload(store, "slow", content)
    assert store.read("slow") == b"second"


def test_an_earlier_outage_takes_no_patience_from_a_later_request(store, monkeypatch):
    monkeypatch.setattr(s3_client, "_PATIENCE_SECONDS", 0.4)
    with flaky_proxy(failing_share=1) as proxy:
        proxy.plan = lambda *_: "503"
        with pytest.raises(StorageError, match="has not answered"):
            store.read("file")
        time.sleep(0.4)
        proxy.plan, proxy.failing_share = in_turn("503"), 0
        assert store.read("file") == CONTENT


def test_a_server_that_is_busy_from_the_start_is_waited_for(store):
    with flaky_proxy() as proxy:
        proxy.plan = in_turn(*["503"] * 6)
        assert store.read("file") == CONTENT


@pytest.mark.parametrize("fault", ["hang up", "503", "bad digest"])
def test_only_the_part_that_failed_is_sent_again(store, fault):
    with flaky_proxy() as proxy:
        proxy.plan = in_turn(fault, fault, where="partNumber=2")
        upload(store, "large", THREE_PARTS)
    assert [sum(f"partNumber={part}" in path for _, path, _ in proxy.requests) for part in (1, 2, 3)] == [1, 3, 1]
    assert store.read("large") == THREE_PARTS


@pytest.mark.skipif(not HAS_SEAWEEDFS, reason="moto's server fails on an upload that is completed twice")
def test_an_upload_whose_last_answer_is_lost_has_succeeded(store):
    with flaky_proxy() as proxy:
        proxy.plan = in_turn(None, "lose answer", where="POST")
        upload(store, "large", THREE_PARTS)
    assert proxy.faults["lose answer"] == 1
    assert store.read("large") == THREE_PARTS


def test_a_file_that_cannot_be_sent_is_kept_and_leaves_no_parts(store):
    with flaky_proxy() as proxy:
        proxy.plan = lambda method, path: "bad digest" if "partNumber=3" in path else None
        with pytest.raises(StorageError, match=r"checksum was wrong.*is kept at") as error:
            upload(store, "file", THREE_PARTS)
    assert Path(str(error.value).partition("kept at ")[2]).read_bytes() == THREE_PARTS
    assert store.read("file") == CONTENT
    assert not boto3.client("s3").list_multipart_uploads(Bucket=store.bucket, Prefix=store.prefix).get("Uploads")


def test_a_download_goes_on_from_where_it_broke_off(store, monkeypatch):
    monkeypatch.setattr(s3_client, "_PATIENCE_SECONDS", 0)
    store.write("large", THREE_PARTS)
    with flaky_proxy() as proxy:
        proxy.plan = in_turn("cut", "cut", "cut")
        assert download(store, "large") == THREE_PARTS
    starts = [int(span[6:-1]) if span else 0 for *_, span in proxy.requests]
    assert len(starts) == 4
    assert starts == sorted(set(starts))


def test_a_download_never_joins_two_versions(store):
    client = boto3.client("s3")

    def replace_after_a_cut(method, path):
        if not proxy.requests:
            return "cut"
        client.put_object(Bucket=store.bucket, Key=f"{store.prefix}file", Body=CONTENT[::-1])
        return None

    with flaky_proxy() as proxy:
        proxy.plan = replace_after_a_cut
        with pytest.raises(StorageError, match="replaced while it was being read"):
            download(store, "file")


@pytest.mark.parametrize("fetch", [download, lambda store, key: store.read(key)], ids=["to disk", "to memory"])
@pytest.mark.parametrize("fault", ["corrupt", "bad record"])
def test_a_damaged_body_is_fetched_again(store, fetch, fault, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "ca.pem"))
    with flaky_proxy(tls=tls) as proxy:
        proxy.plan = in_turn(fault, fault)
        assert fetch(store, "file") == CONTENT
    assert len(proxy.requests) == 3


@needs_rights
def test_a_public_bucket_opens_with_no_credentials(store, monkeypatch):
    boto3.client("s3").create_bucket(Bucket="public")
    (public := open_store("s3://public/set")).write("a", b"content")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert (list(public.versions()), public.read("a"), public.exists("b")) == (["a"], b"content", False)
    with pytest.raises(StorageError, match=r"s3:PutObject.*No credentials were found"):
        public.write("a", b"")
    with pytest.raises(StorageError, match=r"s3:ListBucket.*No credentials were found"):
        store.versions()


@needs_rights
@pytest.mark.parametrize(
    ("user", "right", "action"),
    [
        ("writer", "s3:ListBucket", lambda store: store.versions()),
        ("writer", "s3:GetObject", lambda store: store.read("file")),
        ("reader", "s3:PutObject", lambda store: upload(store, "large", THREE_PARTS)),
        ("reader", "s3:DeleteObject", lambda store: store.delete("file")),
    ],
)
def test_a_missing_right_is_named(store, monkeypatch, user, right, action):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", user)
    with pytest.raises(StorageError, match=f"needs the right {right} on the bucket 'tests'"):
        action(store)
