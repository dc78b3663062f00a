import base64

import cv2
import numpy as np
import pytest

from data_connectors.video import VideoReader
from data_connectors.video_writer import VideoWriter


def write(path, pictures, rate=25, times=None):
    with path.open("wb") as file:
        writer = VideoWriter(file, rate)
        for number, picture in enumerate(pictures):
            writer.add(picture, times[number] if times else number / rate)
        writer.finish()
    return path


def flat(colour, width=64, height=48):
    return np.full((height, width, 3), colour, np.uint8)


def test_every_kind_of_block_is_decoded_without_drift(tmp_path):
    """Noise of every strength and grain reaches all through the code tables, where one wrong bit spoils a frame."""
    random = np.random.default_rng(0)

    def noise():
        strength = cv2.resize(random.choice([0, 0, 3, 6, 10, 20, 60, 300], (12, 16)).astype(float), (128, 96))
        grain = random.choice([1, 1, 2, 4, 8])
        values = (
            random.normal(size=(96 // grain, 128 // grain, random.choice([1, 3]))).repeat(grain, 0).repeat(grain, 1)
        )
        return (flat(128, 128, 96) + values * strength[..., None]).clip(0, 255).astype(np.uint8)

    pictures = [noise() for _ in range(130)]
    pictures[50:53] = [flat(0, 128, 96), flat(255, 128, 96), flat(255, 128, 96)]
    video = cv2.VideoCapture(str(write(tmp_path / "a.mp4", pictures)), cv2.CAP_FFMPEG, [cv2.CAP_PROP_CONVERT_RGB, 0])
    for picture in pictures:
        luma = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)[:96]
        assert cv2.PSNR(video.read()[1], luma) > 33
    assert len(list(VideoReader(tmp_path / "a.mp4").frames())) == 130  # and with no error from the decoder


@pytest.mark.parametrize("times", [[n / 119.857 for n in range(4)], [0, 0.04, 0.5, 3600]])
def test_frames_keep_their_times_and_colours(tmp_path, times):
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200), (128, 128, 128)]
    frames = list(VideoReader(write(tmp_path / "a.mp4", map(flat, colours), 119.857, times)).frames())
    assert [frame.seconds for frame in frames] == pytest.approx(times, abs=1e-4)
    np.testing.assert_allclose([frame.pixels for frame in frames], [*map(flat, colours)], atol=5)


@pytest.mark.parametrize(("size", "written"), [((1, 1), (2, 2)), ((101, 75), (102, 76)), ((70000, 3), (4096, 2))])
def test_any_size_is_written(tmp_path, size, written):
    frames = VideoReader(write(tmp_path / "a.mp4", [flat(50, *size), flat(200)])).frames()
    assert [frame.pixels.shape[1::-1] for frame in frames] == [written] * 2


@pytest.mark.slow
def test_a_browser_plays_it(tmp_path, browser):
    content = write(tmp_path / "a.mp4", [flat((2 * n, 100, 30), 100, 60) for n in range(125)], 119.857).read_bytes()
    script = """async source => {
        const video = Object.assign(document.createElement("video"), {muted: true, src: source});
        await new Promise((resolve, reject) => Object.assign(video, {onended: resolve, onerror: reject}).play());
        const canvas = new OffscreenCanvas(1, 1).getContext("2d");
        canvas.drawImage(video, 0, 0);
        return [video.videoWidth, video.videoHeight, video.duration, ...canvas.getImageData(0, 0, 1, 1).data];
    }"""
    result = browser.new_page().evaluate(script, f"data:video/mp4;base64,{base64.b64encode(content).decode()}")
    assert result[:3] == [100, 60, pytest.approx(125 / 119.857, abs=0.001)]
    assert result[3:6] == pytest.approx([248, 100, 30], abs=8)
