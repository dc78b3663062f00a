import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import roadsight
from data_connectors.storage import open_store
from roadsight.errors import RoadsightError
from roadsight.inference.card import WEIGHTS_FILE, read_model
from roadsight.registry.catalog import Registry
from tests.flaky_proxy import flaky_proxy
from tests.s3_server import HAS_SEAWEEDFS


@pytest.fixture(params=["local", "s3"])
def registry(request, tmp_path):
    return str(tmp_path / "registry") if request.param == "local" else request.getfixturevalue("s3_prefix")


def at_once(work, items):
    start = threading.Barrier(len(items))
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(lambda item: (start.wait(), work(item))[1], items))


def test_promote_roll_back_and_list(cli, registry, stand_in, monkeypatch):
    monkeypatch.setenv("ROADSIGHT_REGISTRY", registry)
    assert "is empty" in cli("versions")
    for weights in (b"1", b"2", b"3"):
        cli("promote", stand_in(weights), "--name", "cars")
    assert "cars@staging is version 4" in cli("promote", stand_in(b"4"), "--name", "cars", "--alias", "staging")
    assert "cars@live is version 2, and was 3" in cli("rollback", "cars")
    assert "cars@live is version 4, and was 2" in cli("alias", "cars@staging")
    assert [json.loads(cli("rollback", "cars", "--json"))["version"]["number"] for _ in range(2)] == [2, 1]
    with pytest.raises(RoadsightError, match="had none before"):
        roadsight.rollback("cars")

    (model,) = json.loads(cli("versions", "--json"))
    assert model["aliases"] == {"live": 1, "staging": 4}
    assert [(item["number"], item["scores"]["AP"]) for item in model["versions"]] == [(n, 0.5) for n in (1, 2, 3, 4)]
    assert "staging" in cli("versions", "cars")


def test_a_version_outlives_its_source_and_is_not_added_twice(registry, stand_in):
    first = roadsight.promote(source := stand_in(b"1"), registry=registry)
    assert roadsight.promote(source, registry=registry).version == first.version
    roadsight.promote(stand_in(b"2"), registry=registry)
    assert roadsight.promote(source, registry=registry).version == first.version
    shutil.rmtree(source)
    assert read_model(open_store(first.model)).weights == b"1"
    assert roadsight.list_registry(registry=registry)[0].trails == {"live": (1, 2, 1)}


def test_promotions_at_once_lose_nothing(registry, stand_in):
    if registry.startswith("s3://") and not HAS_SEAWEEDFS:
        pytest.skip("moto's conditional writes are not atomic")
    contents = [bytes([number]) for number in range(8)]
    releases = at_once(lambda source: roadsight.promote(source, registry=registry), list(map(stand_in, contents)))
    (model,) = roadsight.list_registry(registry=registry)
    assert model.trails == {"live": tuple(range(1, 9))}
    assert [Registry(registry).read("default", model.version(r.version.number)).weights for r in releases] == contents

    undone = at_once(lambda _: roadsight.rollback(registry=registry).version.number, range(4))
    assert sorted(undone) == [4, 5, 6, 7]


def test_a_change_whose_answer_is_lost_counts_once(s3_prefix, stand_in, monkeypatch):
    for weights in (b"1", b"2", b"3"):
        roadsight.promote(stand_in(weights), registry=s3_prefix)
    kind = type(open_store(s3_prefix))
    create = kind.create
    monkeypatch.setattr(kind, "create", lambda *arguments: (create(*arguments), create(*arguments)))
    with flaky_proxy(failing_share=0.2):
        assert roadsight.rollback(registry=s3_prefix).version.number == 2
    assert roadsight.list_registry(registry=s3_prefix)[0].aliases == {"live": 2}


@pytest.mark.parametrize("name", ["..", "../out", "/tmp/out", "a/b", "a\\b", "", ".a", "Cars", "a\n", "a@1", "a" * 64])
def test_a_name_cannot_lead_elsewhere(name, stand_in, tmp_path):
    source, registry = stand_in(b"1"), tmp_path / "registry"
    for call in (
        lambda: roadsight.promote(source, name, registry=registry),
        lambda: roadsight.promote(source, alias=name, registry=registry),
        lambda: roadsight.rollback(name, registry=registry),
        lambda: roadsight.list_registry(name, registry=registry),
        lambda: roadsight.set_alias(f"{name}@1", registry=registry),
    ):
        with pytest.raises(RoadsightError, match="cannot name"):
            call()
    assert [path.name for path in tmp_path.iterdir()] == ["sources"]


def test_damage_is_named(stand_in, tmp_path):
    registry = Registry(tmp_path / "registry")
    Path(damaged := stand_in(b"1"), WEIGHTS_FILE).write_bytes(b"other")
    with pytest.raises(RoadsightError, match="is damaged"):
        registry.promote(open_store(damaged), "cars")
    assert registry.store.is_empty()

    release = registry.promote(open_store(stand_in(b"2")), "cars")
    shutil.copytree(stand_in(b"3"), release.model, dirs_exist_ok=True)
    with pytest.raises(RoadsightError, match="has been changed since it became version 1"):
        registry.read("cars", release.version)


@pytest.mark.parametrize(
    ("version", "cause"), [("vans", "has: cars"), ("cars@0", "no version 0"), ("cars@old", "no alias 'old'")]
)
def test_an_unknown_version_is_named(version, cause, stand_in, tmp_path):
    roadsight.promote(stand_in(b"1"), "cars", registry=tmp_path)
    with pytest.raises(RoadsightError, match=cause):
        roadsight.set_alias(version, "staging", registry=tmp_path)


@pytest.mark.parametrize("lost", ["", "log", "models"])
def test_an_open_registry_promotes_whole_after_its_files_are_removed(registry, stand_in, lost):
    catalog, source = Registry(registry), open_store(stand_in(b"1"))
    catalog.promote(source, "cars")
    catalog.promote(open_store(stand_in(b"2")), "cars")
    catalog.models()
    for key in catalog.store.versions():
        if key.startswith(lost):
            catalog.store.delete(key)
    catalog.promote(source, "cars")
    fresh = Registry(registry)
    assert fresh.read("cars", fresh.model("cars").version("live")).weights == b"1"
    assert catalog.models() == fresh.models()


def test_an_alias_is_not_pointed_at_a_version_that_is_gone(stand_in, tmp_path):
    first, _ = (roadsight.promote(stand_in(weights), registry=tmp_path / "registry") for weights in (b"1", b"2"))
    shutil.rmtree(first.model)
    with pytest.raises(RoadsightError, match="no model at"):
        roadsight.set_alias("default@1", registry=tmp_path / "registry")
