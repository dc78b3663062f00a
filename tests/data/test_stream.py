import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_connectors.augment.config import AugmentConfig
from data_connectors.dataset import Record
from data_connectors.framing import Framing, Scaling, fit_windows
from data_connectors.reader import open_dataset
from data_connectors.stream import SampleStream
from tests.support import voc_xml, write_files

PLAIN_COLOURS = {"hue": 0, "saturation": 0, "brightness": 0, "contrast": 0, "flip_mosaic_noise": 0}
WINDOWS = Framing(scaling=Scaling(), width=96, height=64, windows=True)
FRAMES = Framing(scaling=Scaling(long_side=128), width=128, height=128, windows=False)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """Black frames, each with a red object whose top-left quarter is yellow, and a blue ignored region."""
    folder = tmp_path_factory.mktemp("marked")
    for index in range(6):
        pixels, x = np.zeros((150, 200 + 10 * index, 3), np.uint8), 20 + 15 * index
        pixels[30:54, x : x + 32, 0] = pixels[30:42, x : x + 16, 1] = pixels[90:120, 120:160, 2] = 255
        Image.fromarray(pixels).save(folder / f"{index}.png")
        write_files(folder, {f"{index}.xml": voc_xml(("car", x, 30, x + 32, 54), ("DontCare", 120, 90, 160, 120))})
    return open_dataset(folder)


def stream(dataset, framing, seed=0, cache_bytes=1 << 24, **augment):
    return SampleStream(dataset.store, dataset.records, framing, AugmentConfig(**augment), seed, cache_bytes)


def coverage(boxes, shape, grow):
    ys, xs = np.mgrid[: shape[0], : shape[1]] + 0.5
    inside = [(xs > x1 - grow) & (xs < x2 + grow) & (ys > y1 - grow) & (ys < y2 + grow) for x1, y1, x2, y2 in boxes]
    return np.any([np.zeros(shape[:2], bool), *inside], axis=0)


@given(st.sampled_from([WINDOWS, FRAMES]), st.sampled_from(["none", "mosaic", "flip-mosaic"]), st.integers(0, 10**6))
def test_boxes_stay_on_their_objects(marked, framing, mosaic, position):
    settings = {"mosaic": mosaic, "mosaic_chance": 1, "zoom": 0.5, "flip_up_down": 0.5, **PLAIN_COLOURS}
    (sample,) = stream(marked, framing, **settings).samples([position])
    red, blue, shape = sample.pixels[..., 0] > 160, sample.pixels[..., 2] > 160, sample.pixels.shape
    assert shape == (framing.height, framing.width, 3)
    assert red[coverage(sample.boxes, shape, grow=-1.5)].all()
    assert not red[~coverage([*sample.boxes, *sample.ignored_boxes], shape, grow=1)].any()
    assert not blue[~coverage(sample.ignored_boxes, shape, grow=1)].any()


def test_a_sample_depends_only_on_seed_and_position(marked):
    def pixels(positions, **options):
        return [
            sample.pixels.tobytes()
            for sample in stream(marked, WINDOWS, mosaic="flip-mosaic", **options).samples(positions)
        ]

    in_order = pixels(range(20))
    assert pixels(range(19, 0, -3), cache_bytes=100) == in_order[19:0:-3]
    assert len({*in_order, *pixels(range(20), seed=1)}) == 40


def test_windows_are_drawn_near_objects(marked):
    def hit_rate(chance):
        samples = stream(marked, WINDOWS, mosaic="none", near_objects=chance).samples(range(100))
        return np.mean([len(sample.boxes) for sample in samples])

    assert hit_rate(0) < 0.6
    assert hit_rate(1) == 1


@pytest.mark.parametrize(("scope", "most_in_a_sample"), [("tile", 3), ("whole", 1)])
def test_flip_mosaic_flips_one_way_or_not_at_all(marked, scope, most_in_a_sample):
    def yellow_corner(pixels, box):
        x1, y1, x2, y2 = box.round().astype(int)
        ys, xs = np.nonzero(pixels[y1:y2, x1:x2, 1] > 160)
        return bool(xs.mean() > 16), bool(ys.mean() > 12)

    settings = {"mosaic": "flip-mosaic", "mosaic_chance": 1, "flip_mosaic_scope": scope, "near_objects": 1, "zoom": 0}
    framing = WINDOWS.model_copy(update={"width": 192, "height": 192})
    samples = stream(marked, framing, **settings, **PLAIN_COLOURS).samples(range(40))
    corners = [{yellow_corner(sample.pixels, box) for box in sample.boxes} for sample in samples]
    assert set().union(*corners) == {(False, False), (True, False), (False, True)}
    assert max(map(len, corners)) == most_in_a_sample


def test_flip_mosaic_adds_noise(marked):
    clean, noisy = (
        stream(marked, WINDOWS, mosaic="flip-mosaic", mosaic_chance=1, **PLAIN_COLOURS | {"flip_mosaic_noise": noise})
        for noise in (0, 0.05)
    )
    assert 0 < np.abs(clean.samples([0])[0].pixels.astype(int) - noisy.samples([0])[0].pixels).mean() < 0.05 * 255


@pytest.mark.parametrize(
    ("frame", "sides", "factor", "sample"),
    [
        ((3840, 2160), [12, 20, 60], 1, (256, 256)),
        ((640, 480), [10, 100, 450], 1, (640, 480)),
        ((1600, 1200), [450, 560, 800], 0.2, (256, 256)),
    ],
    ids=["small vehicles", "every size", "vehicles fill the frame"],
)
def test_scale_and_window_follow_the_boxes(frame, sides, factor, sample):
    boxes = np.array([[0, 0, side, side] for side in sides * 50], float)
    framing = fit_windows([Record("a", "", "train", *frame, boxes, np.zeros(150, int), np.zeros(150, bool))])
    assert framing.scaling.for_frame(*frame) == pytest.approx(factor)
    assert (framing.width, framing.height) == sample
