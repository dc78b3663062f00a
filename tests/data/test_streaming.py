"""Images on their way from S3 to a sample."""

import itertools
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

import roadsight
from data_connectors.augment.config import AugmentConfig
from data_connectors.cache import FrameCache
from data_connectors.errors import StorageError
from data_connectors.input_config import InputConfig, Scaling
from data_connectors.loader import with_frames
from data_connectors.order import Order, SamplerConfig, choose_sampler
from data_connectors.reader import open_dataset
from data_connectors.records import Record
from data_connectors.storage import open_store, s3_client
from data_connectors.storage.node_cache import read_cached
from data_connectors.stream import SampleStream
from roadsight.training.train_step import TrainStep
from tests.flaky_proxy import flaky_proxy
from tests.support import TINY

WINDOWS = InputConfig(scaling=Scaling(), width=64, height=64, windows=True)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ROADSIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(s3_client, "_FIRST_PAUSE", 0.01)
    return tmp_path / "cache/images"


def weights(result):
    return open_store(result.model).read("weights.safetensors")


def image_downloads(proxy):
    return [count for path, count in proxy.downloads.items() if path.endswith(".jpg")]


def stream_epochs(dataset, epochs, rank=0, workers=1):
    """Mosaics from a pool of 4, through a memory that holds 16 of the 50 frames."""
    stream = SampleStream(dataset.records, WINDOWS, AugmentConfig(mosaic_chance=1), SamplerConfig(pool=4), seed=0)
    frames, length = FrameCache(dataset.store, np.asarray, 16 * 160 * 160 * 3), epochs * len(dataset.records)
    batches = (range(start + rank, start + 2, workers) for start in range(0, length, 2))
    return sum(
        future.result() is not None for _, tiles in with_frames(stream, frames, batches, length) for future in tiles
    )


def test_a_set_larger_than_the_caches_costs_one_get_an_epoch(s3_scenes, monkeypatch, cache):
    dataset = open_dataset(s3_scenes)
    bound = sum(int(record.version.partition("-")[0]) for record in dataset.records) // 3
    monkeypatch.setenv("ROADSIGHT_CACHE_GB", str(bound / 1e9))
    with flaky_proxy() as proxy:
        assert stream_epochs(dataset, epochs=4) == 4 * 50 * 4
    assert 2.5 * 50 < sum(image_downloads(proxy)) <= 4.2 * 50
    assert bound / 2 < sum(file.stat().st_size for file in (cache / "files").iterdir()) <= bound


def test_workers_and_later_runs_share_the_nodes_cache(s3_scenes):
    dataset = open_dataset(s3_scenes)
    with flaky_proxy(delay=0.01) as proxy:
        with ProcessPoolExecutor(2, get_context("spawn")) as workers:
            list(workers.map(stream_epochs, [dataset] * 2, [2] * 2, range(2), [2] * 2))
        stream_epochs(dataset, epochs=1)
    assert image_downloads(proxy) == [1] * 50


def test_the_cache_never_gives_a_stale_or_partial_file(s3_prefix, cache):
    store = open_store(s3_prefix)
    for content in (b"first", b"other"):
        store.write("a", content)
        assert read_cached(store, "a", store.versions()["a"]) == content
    for file in (cache / "files").iterdir():
        file.write_bytes(b"ot")
    assert read_cached(store, "a", store.versions()["a"]) == b"other"


def test_a_cache_that_cannot_be_written_stops_nothing(s3_prefix, cache):
    cache.parent.write_text("a file where the folder should be")
    store = open_store(s3_prefix)
    store.write("a", b"content")
    assert read_cached(store, "a", store.versions()["a"]) == b"content"


def test_listings_are_paged(s3_prefix):
    store, keys = open_store(s3_prefix), [f"{number:04}" for number in range(1010)]
    store.map(lambda key: store.write(key, b""), keys)
    assert sorted(store.versions()) == keys


def test_training_through_faults_gives_the_weights_of_a_local_run(scenes, s3_scenes, s3_prefix, tmp_path):
    settings = TINY | {"steps": 12}
    with flaky_proxy(delay=0.03) as proxy:
        assert not open_store(s3_prefix).exists("a")  # a server that has never answered gets few attempts
        proxy.failing_share = 0.3
        remote = weights(roadsight.train(s3_scenes, s3_prefix, **settings))
    assert min(proxy.faults[kind] for kind in ("503", "hang up", "cut")) > 0
    assert remote == weights(roadsight.train(scenes, tmp_path / "local", **settings))


def test_a_run_outlasts_a_short_outage_and_resumes_after_a_long_one(
    scenes, s3_scenes, s3_prefix, tmp_path, monkeypatch
):
    taken, real_step = [], TrainStep.step

    def step(self, batch, step, steps):
        taken.append(step)
        proxy.is_down = len(taken) == 12 or proxy.is_down
        return real_step(self, batch, step, steps)

    settings = TINY | {"steps": 20}
    expected = weights(roadsight.train(scenes, tmp_path / "local", **settings))
    monkeypatch.setattr(TrainStep, "step", step)
    monkeypatch.setattr(s3_client, "_PATIENCE_SECONDS", 1)
    with flaky_proxy() as proxy:
        with pytest.raises(StorageError, match="S3 has not answered for 1 s"):
            roadsight.train(s3_scenes, s3_prefix, **settings)
        proxy.is_down = False
        assert weights(roadsight.train(s3_scenes, s3_prefix, **settings)) == expected
        assert taken[20:] == list(range(10, 20))

        monkeypatch.setattr(s3_client.time, "sleep", lambda seconds: setattr(proxy, "is_down", next(still_down)))
        proxy.is_down, still_down = True, itertools.chain([True] * 9, itertools.repeat(False))
        assert open_store(s3_prefix).exists("model/model.json")


def frames_of(width, height, count):
    return [Record("a", "", "train", width, height, np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool))] * count


@pytest.mark.parametrize(
    ("records", "samples", "sampler"),
    [
        (frames_of(3840, 2160, 50), None, SamplerConfig(pool=64, samples_per_image=1)),
        (frames_of(3840, 2160, 500), None, SamplerConfig(pool=21, samples_per_image=31)),
        (frames_of(3840, 2160, 500), 5000, SamplerConfig(pool=21, samples_per_image=10)),
        (frames_of(640, 512, 100_000), None, SamplerConfig(pool=64, samples_per_image=1)),
    ],
    ids=["fits in memory", "4K", "a short run still reaches every image", "small frames"],
)
def test_large_frames_give_many_windows_for_each_decode(records, samples, sampler):
    assert choose_sampler(records, WINDOWS.model_copy(update={"width": 256, "height": 256}), samples) == sampler


def test_each_image_leads_once_in_an_epoch():
    chances, leads = np.random.default_rng(0).random((300, 4)), np.arange(300) % 4
    chosen = (
        Order(100, SamplerConfig(), seed=0).choose(range(300), chances, leads)[np.arange(300), leads].reshape(3, 100)
    )
    assert (np.sort(chosen) == np.arange(100)).all()
    assert len({tuple(epoch) for epoch in chosen}) == 3
