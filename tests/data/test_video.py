"""Reading videos. `videos/make.sh` says what the files hold."""

from pathlib import Path

import numpy as np
import psutil
import pytest

from data_connectors.errors import ImageError
from data_connectors.video import DecoderProcess, VideoReader
from data_connectors.video_timeline import Timeline

VIDEOS = Path(__file__).parent / "videos"
PLAIN = ["plain.mkv", "plain.mp4", "plain.avi", "plain.ts"]


@pytest.fixture(scope="module")
def decoder():
    return DecoderProcess()


@pytest.fixture
def read(decoder, tmp_path):
    """Each frame's number, its time in frames and the number that its picture shows; and the video's fault."""

    def read(name, change=bytes, every=1):
        (tmp_path / name).write_bytes(change((VIDEOS / name).read_bytes()))
        rows = []
        try:
            for number, seconds, pixels in VideoReader(tmp_path / name, decoder).frames(every):
                rows.append((number, round(seconds * 25), round((pixels[:, :8].mean() * 219 / 255 - 3) / 2 - 0.1)))
        except ImageError as error:
            return rows, str(error)
        return rows, None

    return read


def with_hole(content):
    start, length = len(content) // 2, len(content) // 10
    return content[:start] + bytes(length) + content[start + length :]


@pytest.mark.parametrize("name", [*PLAIN, "long-sound.mkv"])
def test_a_whole_video_gives_every_frame(read, name):
    assert read(name) == ([(n, n, n) for n in range(100)], None)


def test_a_variable_rate_is_no_fault(read):
    kept = [*range(20), *range(20, 100, 5)]
    assert read("variable-rate.mkv") == ([(number, n, n) for number, n in enumerate(kept)], None)


def test_a_video_trimmed_without_encoding_is_whole(read):
    assert read("trimmed.mp4") == ([(n, n, n + 58) for n in range(42)], None)


def test_recordings_that_are_joined_or_start_between_keyframes_are_whole(read):
    assert read("plain.ts", lambda content: content * 2) == ([(n, n, n % 100) for n in range(200)], None)
    assert read("plain.ts", lambda content: content[188 * 15 :]) == ([(n, n, n + 10) for n in range(90)], None)


@pytest.mark.parametrize("name", PLAIN)
def test_damage_is_named_and_later_frames_keep_their_numbers(read, name):
    rows, fault = read(name, with_hole)
    assert fault.startswith("it is damaged near")
    assert fault.endswith(f"loses {100 - len(rows)} of its frames")
    assert rows[:30] + rows[-20:] == [(n, n, n) for n in (*range(30), *range(80, 100))]
    assert sum(number != shown for number, _, shown in rows) <= 4  # the decoder patches those at the edge of the hole
    assert read(name, with_hole, every=7)[0] == [row for row in rows if row[0] % 7 == 0]


def test_a_variable_rate_is_read_only_as_far_as_frames_can_be_numbered():
    timeline = Timeline(25, 0)
    assert all(timeline.place(seconds, is_keyframe=False) for seconds in (0, 0.04, 0.4, 0.8))
    timeline.hear(16, "error while decoding MB 3 8")
    assert not timeline.place(2, is_keyframe=True)
    assert timeline.fault().startswith("it is read only up to frame 3, as its rate varies")


@pytest.mark.parametrize("name", PLAIN[:3])
def test_a_video_that_is_cut_short_keeps_its_start(read, name):
    rows, fault = read(name, lambda content: content[: len(content) * 2 // 3])
    assert "is cut short" in fault
    assert rows[:40] == [(n, n, n) for n in range(40)]


def test_a_thermal_video_is_stretched(decoder):
    first, _ = VideoReader(VIDEOS / "thermal.mkv", decoder).frames()
    np.testing.assert_allclose(first.pixels[0, :, 0], np.linspace(0, 255, 32), atol=1)


def test_a_decoder_that_dies_is_named_and_one_that_is_dropped_ends():
    before = set(psutil.Process().children())
    frames, dropped = (VideoReader(VIDEOS / "plain.mp4").frames() for _ in range(2))
    next(frames), next(dropped)
    del dropped
    (process,) = set(psutil.Process().children()) - before
    process.kill()
    with pytest.raises(ImageError, match="the decoder stopped"):
        list(frames)
