import colorsys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_connectors.augment.colour import draw_colours
from data_connectors.augment.config import AugmentConfig
from data_connectors.augment.draws import Draws
from data_connectors.augment.renderer import BatchRenderer
from data_connectors.cache import FrameCache
from data_connectors.dataset import Record
from data_connectors.input_config import InputConfig, Scaling, fit_windows
from data_connectors.order import SamplerConfig
from data_connectors.reader import open_dataset
from data_connectors.stream import SampleStream
from tests.support import voc_xml, write_files

PLAIN_COLOURS = {"hue": 0, "saturation": 0, "brightness": 0, "contrast": 0, "flip_mosaic_noise": 0}
WINDOWS = InputConfig(scaling=Scaling(), width=96, height=64, windows=True)
FRAMES = InputConfig(scaling=Scaling(long_side=128), width=128, height=128, windows=False)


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


class Sample(NamedTuple):
    pixels: np.ndarray
    boxes: np.ndarray
    ignored_boxes: np.ndarray


def samples(dataset, input_config, positions, seed=0, cache_bytes=1 << 24, length=10**7, **augment):
    config = AugmentConfig(**augment)
    params = SampleStream(dataset.records, input_config, config, SamplerConfig(), seed).draw_params(positions, length)
    frames = [future.result() for future in FrameCache(dataset.store, np.asarray, cache_bytes).request(params.sources)]
    pixels = np.empty((len(positions), input_config.height, input_config.width, 3), np.uint8)
    BatchRenderer(config.transforms).render(params, frames, pixels)
    boxes, _, valid_mask, owners = params.all_labels
    return [
        Sample(own, boxes[(owners == at) & valid_mask], boxes[(owners == at) & ~valid_mask])
        for at, own in enumerate(pixels)
    ]


def coverage(boxes, shape, grow):
    ys, xs = np.mgrid[: shape[0], : shape[1]] + 0.5
    inside = [(xs > x1 - grow) & (xs < x2 + grow) & (ys > y1 - grow) & (ys < y2 + grow) for x1, y1, x2, y2 in boxes]
    return np.any([np.zeros(shape[:2], bool), *inside], axis=0)


LAYOUTS = st.sampled_from([WINDOWS, FRAMES]), st.sampled_from(["none", "mosaic", "flip-mosaic"]), st.integers(0, 10**6)
ANY_GEOMETRY = {"mosaic_chance": 1, "zoom": 0.5, "flip_up_down": 0.5, **PLAIN_COLOURS}


@given(*LAYOUTS, st.sampled_from([0, 1]))
def test_boxes_stay_on_their_objects(marked, input_config, mosaic, position, mixup):
    (sample,) = samples(marked, input_config, range(position, position + 1), mosaic=mosaic, mixup=mixup, **ANY_GEOMETRY)
    # Where the other layer of a mixup is grey, it raises all three channels alike.
    red, blue = (sign * (sample.pixels[..., 0].astype(int) - sample.pixels[..., 2]) > 70 for sign in (1, -1))
    shape = sample.pixels.shape
    assert (sample.pixels[..., 0] > (90 if mixup else 160))[coverage(sample.boxes, shape, grow=-1.5)].all()
    assert not red[~coverage([*sample.boxes, *sample.ignored_boxes], shape, grow=1)].any()
    assert not blue[~coverage(sample.ignored_boxes, shape, grow=1)].any()


@given(*LAYOUTS)
def test_a_turned_and_sheared_object_has_the_box_that_just_encloses_it(marked, input_config, mosaic, position):
    (sample,) = samples(
        marked, input_config, range(position, position + 1), mosaic=mosaic, rotate=180, shear=15, **ANY_GEOMETRY
    )
    red = sample.pixels[..., 0] > 160
    assert not red[~coverage([*sample.boxes, *sample.ignored_boxes], red.shape, grow=1)].any()
    for box in sample.boxes[(sample.boxes % 1 != 0).all(axis=1)]:  # one that a tile cuts has a whole number for a side
        ys, xs = np.nonzero(red & coverage([box], red.shape, grow=1))
        assert [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1] == pytest.approx(box, abs=2)


def test_a_sample_depends_only_on_seed_and_position(marked):
    def pixels(positions, **options):
        settings = {"mosaic": "flip-mosaic", "mixup": 0.3, "transforms": [{"name": "rain", "chance": 0.5}]}
        return [sample.pixels.tobytes() for sample in samples(marked, WINDOWS, positions, **settings, **options)]

    in_order = pixels(range(20))
    assert pixels(range(4, 20, 3), cache_bytes=100) == in_order[4:20:3]
    assert len({*in_order, *pixels(range(20), seed=1)}) == 40


def test_windows_are_drawn_near_objects(marked):
    def hit_rate(chance):
        return np.mean([len(s.boxes) for s in samples(marked, WINDOWS, range(100), mosaic="none", near_objects=chance)])

    assert hit_rate(0) < 0.6
    assert hit_rate(1) == 1


def test_mosaic_and_mixup_stop_before_the_end(marked):
    config = AugmentConfig(mosaic_chance=1, mixup=1, mosaic_until=0.8)
    params = SampleStream(marked.records, WINDOWS, config, SamplerConfig(), 0).draw_params(range(76, 84), length=100)
    assert np.bincount(params.places[:, 0]).tolist() == [8] * 4 + [1] * 4


def test_hue_and_saturation_move_by_the_stated_amounts():
    def changed(colour, **settings):
        matrices = draw_colours(AugmentConfig(**PLAIN_COLOURS | settings), Draws(0, range(300)))
        return np.array([colorsys.rgb_to_hls(*rgb / 255) for rgb in matrices @ (*colour, 1)]).T

    hues = changed((80, 160, 80), hue=0.1)[0] - 1 / 3
    assert (hues.min(), hues.max()) == pytest.approx((-0.1, 0.1), abs=0.01)
    hues, _, saturations = changed((80, 120, 160), saturation=0.3)
    assert hues == pytest.approx(7 / 12)
    assert (saturations.min(), saturations.max()) == pytest.approx((0.7 / 3, 1.3 / 3), abs=0.01)
    assert changed((90, 90, 90), hue=0.5, saturation=1)[2] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ({"name": "night"}, lambda before, after: after.mean() < 0.6 * before.mean()),
        ({"name": "fog"}, lambda before, after: after.std() < 0.75 * before.std()),
        ({"name": "rain"}, lambda before, after: np.abs(after - before).mean() > 5),
        ({"name": "snow"}, lambda before, after: (after - before > 60).mean() > 0.002),
        (
            {"name": "Solarize", "options": {"threshold_range": [0, 0]}},
            lambda before, after: (after == 255 - before).all(),
        ),
    ],
)
def test_named_transforms_change_pixels_and_leave_boxes(scenes, transform, expected):
    dataset = open_dataset(scenes)
    plain, changed = (
        samples(dataset, FRAMES, range(4), transforms=[transform | {"chance": chance}], **PLAIN_COLOURS)
        for chance in (0, 1)
    )
    assert expected(*(np.array([sample.pixels for sample in group], int) for group in (plain, changed)))
    assert [sample.boxes.tolist() for sample in plain] == [sample.boxes.tolist() for sample in changed]


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        ("MotionBlurr", "Did you mean 'MotionBlur'"),
        ("RandomCrop", "can move or hide objects"),
        ("Normalize", "8-bit"),
        ({"name": "ToGray", "options": {"num_output_channels": 1}}, "three channels"),
        ({"name": "Blur", "options": {"limit": 3}}, "limit.* not valid"),
        ({"name": "Blur", "options": {"p": 1}}, "`chance`"),
        ({"name": "CLAHE", "options": {"clip_limit": "high"}}, "clip_limit"),
        ({"name": "fog", "options": {"a": 1}}, "takes no options"),
    ],
)
def test_a_transform_that_cannot_run_is_refused(transform, cause):
    with pytest.raises(ValueError, match=cause):
        AugmentConfig(transforms=[transform])


def test_the_preview_draws_boxes_and_overwrites_only_previews(marked, cli, tmp_path):
    for _ in range(2):
        assert "5 samples" in cli("data", "preview", marked.store.address, "--samples", 5, "--out", tmp_path / "a.jpg")
    outlines = np.abs(np.asarray(Image.open(tmp_path / "a.jpg")).astype(int) - (0x00, 0x72, 0xB2)).max(axis=2) < 30
    assert outlines.sum() > 500
    write_files(tmp_path, {"photo.jpg": (8, 8)})
    with pytest.raises(AssertionError, match="will not be overwritten"):
        cli("data", "preview", marked.store.address, "--out", tmp_path / "photo.jpg")


@pytest.mark.parametrize(("scope", "most_in_a_sample"), [("tile", 3), ("whole", 1)])
def test_flip_mosaic_flips_one_way_or_not_at_all(marked, scope, most_in_a_sample):
    def yellow_corner(pixels, box):
        x1, y1, x2, y2 = box.round().astype(int)
        ys, xs = np.nonzero(pixels[y1:y2, x1:x2, 1] > 160)
        return bool(xs.mean() > 16), bool(ys.mean() > 12)

    settings = {"mosaic": "flip-mosaic", "mosaic_chance": 1, "flip_mosaic_scope": scope, "near_objects": 1, "zoom": 0}
    input_config = WINDOWS.model_copy(update={"width": 192, "height": 192})
    drawn = samples(marked, input_config, range(40), **settings, **PLAIN_COLOURS)
    corners = [{yellow_corner(sample.pixels, box) for box in sample.boxes} for sample in drawn]
    assert set().union(*corners) == {(False, False), (True, False), (False, True)}
    assert max(map(len, corners)) == most_in_a_sample


def test_flip_mosaic_adds_noise(marked):
    clean, noisy = (
        samples(
            marked,
            WINDOWS,
            range(1),
            mosaic="flip-mosaic",
            mosaic_chance=1,
            **PLAIN_COLOURS | {"flip_mosaic_noise": noise},
        )
        for noise in (0, 0.05)
    )
    assert 0 < np.abs(clean[0].pixels.astype(int) - noisy[0].pixels).mean() < 0.05 * 255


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
    input_config = fit_windows([Record("a", "", "train", *frame, boxes, np.zeros(150, int), np.zeros(150, bool))])
    assert input_config.scaling.for_frame(*frame) == pytest.approx(factor)
    assert (input_config.width, input_config.height) == sample
