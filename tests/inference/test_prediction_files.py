import io
import json

import numpy as np
import pytest

from roadsight import USER_ERRORS
from roadsight.inference.prediction_files import read_detections, write_detections

CAR = {"label": "car", "score": 0.91, "box": [10.5, 20.0, 48.25, 41.0]}
BUS = {"label": "bus", "score": 0.5, "box": [0.0, 0.0, 9.0, 9.0]}
SIZE = {"width": 64, "height": 48}
LINES = [
    {"image": "road.mp4", **SIZE, "detections": [CAR | {"track": 0}], "frame": 0, "seconds": 0.0},
    {"image": "road.mp4", **SIZE, "detections": [], "frame": 3, "seconds": 0.12},
    {"image": "road.mp4", **SIZE, "detections": [CAR | {"track": 7}, BUS], "frame": 6, "seconds": 0.24},
    {"image": "路\u2028.jpg", "detections": [BUS]},
]
TEXT = "".join(f"{json.dumps(line)}\n" for line in LINES)


def read(tmp_path, content):
    (tmp_path / "p.jsonl").write_bytes(content)
    return [detections for _, detections in read_detections(tmp_path / "p.jsonl")]


@pytest.mark.parametrize("as_on_windows", [False, True])
def test_what_is_read_is_written_back_with_frames_times_and_tracks(tmp_path, as_on_windows):
    edited = "\ufeff" + "".join(f"{json.dumps(line, ensure_ascii=False)}\r\n\r\n" for line in LINES)
    written = io.StringIO()
    for detections in read(tmp_path, (edited if as_on_windows else TEXT).encode()):
        write_detections(detections, written)
    assert written.getvalue() == TEXT


def test_a_class_keeps_its_number_through_a_file(tmp_path):
    assert [found.labels.tolist() for found in read(tmp_path, TEXT.encode())] == [[0], [], [0, 1], [1]]


def test_a_selection_keeps_its_tracks_and_its_frame(tmp_path):
    found = read(tmp_path, TEXT.encode())[2]
    assert found.take(found.scores > 0.6).to_dict() == LINES[2] | {"detections": [CAR | {"track": 7}]}
    assert found.take(np.array([1])).to_dict() == LINES[2] | {"detections": [BUS]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.replace('"track": 7', '"track": 7.5').encode(), r"p.jsonl:3: detections.0.track"),
        (TEXT.replace("0.12", "NaN").encode(), "p.jsonl:2: seconds"),
        (TEXT[:-9].encode(), "p.jsonl:4 .* not valid JSON"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
    ids=["track", "seconds", "cut short", "UTF-16"],
)
def test_a_bad_line_is_named(tmp_path, content, cause):
    with pytest.raises(USER_ERRORS, match=cause):
        read(tmp_path, content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(USER_ERRORS, match=r"absent\.jsonl does not exist"):
        list(read_detections(tmp_path / "absent.jsonl"))
