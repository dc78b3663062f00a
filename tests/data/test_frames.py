import json

import cv2
import numpy as np
import pytest

from data_connectors import frames
from data_connectors.frames import extract_frames
from data_connectors.images import decode
from data_connectors.storage import LocalStore, open_store
from tests.support import write_files


def write_video(path, frames=25, codec="mp4v"):
    """The red of frame n is 10 n."""
    path.parent.mkdir(exist_ok=True)
    video = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 10, (64, 48))
    for number in range(frames):
        video.write(np.full((48, 64, 3), (0, 0, 10 * number), np.uint8))
    video.release()
    return path


def reds(store):
    return {key: round(decode(store.read(key))[..., 0].mean() / 10) for key in store.versions()}


@pytest.mark.parametrize("on_s3", [False, True])
def test_every_nth_frame_of_each_video(tmp_path, cli, request, on_s3):
    store = open_store(request.getfixturevalue("s3_prefix") if on_s3 else tmp_path / "store")
    for key in ("videos/路 %d.MP4", "videos/day/b.mp4"):
        store.write(key, write_video(tmp_path / "a.mp4").read_bytes())
    options = ["--out", store.locate("frames"), "--every", 10, "--json"]
    assert json.loads(cli("data", "frames", store.locate("videos"), *options))["frames"] == 6
    expected = {f"{video}/frame_{number:06}.jpg": number for video in ("路 %d", "day/b") for number in (0, 10, 20)}
    assert reds(store.child("frames")) == expected


def test_namesakes_stay_apart_and_nothing_is_overwritten(tmp_path, cli, failure):
    write_video(tmp_path / "videos/a.mp4")
    write_video(tmp_path / "videos/a.avi", codec="MJPG")
    command = ["data", "frames", tmp_path / "videos", "--out", tmp_path / "out"]
    cli(*command)
    before = open_store(tmp_path / "out").versions()
    assert sorted(before) == ["a.avi/frame_000000.jpg", "a.mp4/frame_000000.jpg"]
    assert "already holds files" in failure(*command, "--every", 1)[0]
    assert open_store(tmp_path / "out").versions() == before


def test_bad_videos_are_named_and_the_good_are_kept(tmp_path, failure):
    content = write_video(tmp_path / "videos/good.avi", codec="MJPG").read_bytes()
    write_files(tmp_path / "videos", {"cut.avi": content[: len(content) * 2 // 3], "text.mp4": "<html>"})
    message, _ = failure("data", "frames", tmp_path / "videos", "--out", tmp_path / "out")
    assert "cut.avi: it ends after" in message
    assert "text.mp4: not a video" in message
    assert (tmp_path / "out/good/frame_000000.jpg").exists()


def test_a_playlist_does_not_lead_to_other_files(tmp_path, failure, monkeypatch):
    monkeypatch.chdir(write_video(tmp_path / "private.mp4").parent)
    write_files(tmp_path, {"list.mp4": "ffconcat version 1.0\nfile private.mp4\n"})
    assert "not a video" in failure("data", "frames", "list.mp4", "--out", "out")[0]


def test_an_interrupted_run_goes_on_and_keeps_the_users_labels(tmp_path, cli, monkeypatch):
    videos = tmp_path / "videos"
    for name in "abc":
        write_video(videos / f"{name}.mp4")
    cli("data", "frames", videos, "--out", tmp_path / "unbroken", "--every", 10)
    out, write = open_store(tmp_path / "out"), LocalStore.write

    def interrupted(store, key, content):
        if store.locate(key).endswith("b/frame_000010.jpg"):
            raise KeyboardInterrupt
        write(store, key, content)

    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "write", interrupted)
        with pytest.raises(KeyboardInterrupt):
            list(extract_frames(videos, out, 10))
    out.write("b/frame_000000.txt", b"0 .5 .5 .1 .1")
    before = out.versions()
    assert json.loads(cli("data", "frames", videos, "--out", out.address, "--every", 10, "--json"))["frames"] == 9
    assert before.items() < out.versions().items()
    unbroken = open_store(tmp_path / "unbroken")
    assert all(out.read(key) == unbroken.read(key) for key in unbroken.versions())

    monkeypatch.delattr(frames, "VideoReader")  # finished videos are not decoded again
    assert [result.frames for result in extract_frames(videos, out, 10)] == [3, 3, 3]


@pytest.mark.parametrize("change", ["another video", "the user's frames"])
def test_frames_of_another_origin_are_not_taken_for_a_start(tmp_path, cli, failure, change):
    command = ["data", "frames", write_video(tmp_path / "a.mp4"), "--out", tmp_path / "out"]
    cli(*command)
    if change == "another video":
        write_video(tmp_path / "a.mp4", frames=24)
    else:
        cv2.imwrite(str(tmp_path / "out/a/frame_000000.jpg"), np.zeros((8, 8), np.uint8))
    assert "already holds files" in failure(*command)[0]
