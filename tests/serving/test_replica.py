"""What a replica does, without Ray and with a stand-in for the network."""

import asyncio
import io
import json
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import roadsight
from data_connectors.errors import MissingFileError
from data_connectors.images import encode_jpeg, upright_size
from roadsight.inference.card import WEIGHTS_FILE
from roadsight.inference.prediction import Filters
from roadsight.inference.predictor import Predictor
from roadsight.registry.catalog import Registry
from roadsight.registry.names import Reference
from roadsight.serving.batches import Task, answer_all
from roadsight.serving.messages import DetectRequest
from roadsight.serving.model_cache import ModelCache


class Network:
    classes, min_score, backend = ("car",), 0.25, "none"

    def __init__(self, stored):
        self.weights, self.batches = stored.weights, []

    def predict_batch(self, frames, filters):
        self.batches.append(len(frames))
        if any(len(frame) == 13 for frame in frames):
            raise MemoryError
        return [{"height": len(frame), "weights": self.weights.decode()} for frame in frames]


@pytest.fixture
def promote(stand_in, tmp_path):
    return lambda weights, name: roadsight.promote(stand_in(weights), name, registry=tmp_path / "registry")


@pytest.fixture
def registry(tmp_path):
    return Registry(tmp_path / "registry")


async def weights_of(model_cache, reference):
    return (await model_cache.get(Reference.parse(reference))).predictor.weights


def test_the_old_version_answers_while_the_new_one_loads(promote, registry):
    loading, may_finish = threading.Event(), threading.Event()

    def load(stored):
        if stored.weights == b"2":
            loading.set()
            may_finish.wait(30)
        return Network(stored)

    async def check():
        model_cache = ModelCache(registry, load, 4)
        promote(b"1", "cars")
        assert await weights_of(model_cache, "cars") == b"1"
        promote(b"2", "cars")
        switch = asyncio.create_task(model_cache.catch_up())
        await asyncio.to_thread(loading.wait, 30)
        assert await weights_of(model_cache, "cars") == b"1"
        may_finish.set()
        await switch
        assert await weights_of(model_cache, "cars") == b"2"

    asyncio.run(check())


def test_a_broken_version_is_reported_and_the_old_one_stays(promote, registry):
    async def check():
        model_cache = ModelCache(registry, Network, 4)
        promote(b"1", "cars")
        await model_cache.catch_up()
        Path(promote(b"2", "cars").model, WEIGHTS_FILE).write_bytes(b"")
        await model_cache.catch_up()
        (served,) = model_cache.describe()
        assert (served.aliases, served.version) == ({"live": 2}, 1)
        assert "cars@2 cannot be loaded" in served.fault
        assert await model_cache.get(Reference("cars", 2)) == (503, served.fault)

        later = ModelCache(registry, Network, 4)
        assert await weights_of(later, "cars") == b"1"
        assert later.describe() == [served]

    asyncio.run(check())


@pytest.mark.parametrize("promotions", [1, 2, 3])
def test_a_registry_made_afresh_is_followed(promote, registry, promotions):
    async def check():
        model_cache = ModelCache(registry, Network, 4)
        for weights, name in ((b"a", "cars"), (b"b", "cars"), (b"c", "vans")):
            promote(weights, name)
        assert [await weights_of(model_cache, name) for name in ("cars", "cars@1", "vans")] == [b"b", b"a", b"c"]
        shutil.rmtree(registry.store.address)
        with pytest.raises(MissingFileError):
            await model_cache.catch_up()
        assert await weights_of(model_cache, "cars") == b"b"

        for number in range(1, promotions + 1):
            promote(b"%d" % number, "cars")
        await model_cache.catch_up()
        assert [await weights_of(model_cache, name) for name in ("cars", "cars@1")] == [b"%d" % promotions, b"1"]
        assert (await model_cache.get(Reference.parse("vans"))).status == 404

    asyncio.run(check())


def test_past_its_capacity_the_idlest_model_makes_room(promote, registry):
    async def check():
        model_cache = ModelCache(registry, Network, 2)
        for name in "abc":
            promote(name.encode(), name)
        await model_cache.catch_up()
        assert [await weights_of(model_cache, name) for name in "bac"] == [b"b", b"a", b"c"]
        await model_cache.catch_up()
        assert [served.name for served in model_cache.describe() if served.version] == ["a", "c"]

    asyncio.run(check())


def test_a_request_that_breaks_the_network_harms_no_other(promote, registry):
    async def load_both():
        model_cache = ModelCache(registry, Network, 4)
        return [await model_cache.get(Reference.parse(promote(name.encode(), name).name)) for name in "ab"]

    def task(model, height):
        content = encode_jpeg(np.zeros((height, 8, 3), np.uint8))
        return Task(DetectRequest(Reference("a", 1), content, 8 * height, "image", Filters(), False), model)

    a, b = asyncio.run(load_both())
    *good, bad = answer_all([task(a, 8), task(b, 9), task(a, 10), task(b, 11), task(a, 13)])
    assert [(row["weights"], row["height"]) for row in (json.loads(answer.body) for answer in good)] == [
        ("a", 8),
        ("b", 9),
        ("a", 10),
        ("b", 11),
    ]
    assert (bad.status, b.predictor.batches) == (500, [2])


@pytest.mark.parametrize(("size", "drawn"), [((70000, 3), (65500, 3)), ((1, 140000), (1, 65500))])
def test_an_image_too_long_for_a_jpeg_is_annotated_smaller(trained, registry, tmp_path, size, drawn):
    roadsight.promote(trained.model, "cars", registry=tmp_path / "registry")
    model = asyncio.run(ModelCache(registry, Predictor.load, 1).get(Reference.parse("cars")))
    file = io.BytesIO()
    Image.new("RGB", size).save(file, "PNG")
    job = DetectRequest(Reference("cars", 1), file.getvalue(), size[0] * size[1], "image", Filters(min_score=0), True)
    (answer,) = answer_all([Task(job, model)])
    assert upright_size(answer.body) == drawn
