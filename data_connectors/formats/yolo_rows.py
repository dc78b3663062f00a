"""One row of a YOLO label file: a box, a polygon, or a box with keypoints."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice

from data_connectors.errors import LabelError
from data_connectors.formats.common import Box, enclosing, fields, numbers
from data_connectors.formats.files import MAX_BYTES_FOR_ONE_IMAGE, Files

MAX_FRACTION = 2.0  # a fraction may stray past the image's edge; a value beyond this is a count of pixels
MAX_ROWS_SAMPLED = 200
MIN_POSE_FRACTION = 0.9  # of the sampled rows; now and then a keypoint lies outside its box
_KEYPOINT_REACH = 0.6  # from the box's centre, in its widths and heights


class RowReader:
    """Some rows can be read in two ways. The dataset's other rows then decide, and are read only for that."""

    def __init__(self, files: Files, sources: Sequence[str]) -> None:
        self._files, self._sources = files, sources

    def box(self, values: list[float], has_keypoints: bool) -> Box:
        """`values` are those after the class. `has_keypoints` is set where data.yaml says so."""
        if len(values) > 6 and not has_keypoints:
            has_keypoints = _has_visibility_flags(values) or len(values) == self._pose_length
        if has_keypoints:
            values = values[:4]
        if len(values) == 4:
            x, y, width, height = values
            box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        elif _is_polygon(values) or (len(values) == 6 and self._has_polygons):
            box = enclosing(values)
        elif len(values) == 6:
            cause = "this row has 7 fields: a triangle, or a box with a score and a track"
            raise LabelError(f"{cause}. Write it as a box of 5")
        else:
            raise LabelError(f"a YOLO row is 'class x y width height', and this one has {len(values) + 1} fields")
        if max(values) > MAX_FRACTION:
            raise LabelError(f"{max(values):g} looks like pixels; YOLO boxes are fractions of the image, 0 to 1")
        return box

    @cached_property
    def _has_polygons(self) -> bool:
        return any(_is_polygon(row) and not _has_visibility_flags(row) for row in self._long_rows())

    @cached_property
    def _pose_length(self) -> int | None:
        """The length of every long row, if their points lie in the box that their first four values describe."""
        rows = list(islice(self._long_rows(), MAX_ROWS_SAMPLED))
        if len(set(map(len, rows))) != 1:
            return None
        for stride in (2, 3):
            poses = [row for row in rows if _are_keypoints_in_box(row, stride)]
            # In a polygon, the third and fourth values are one more point among the others.
            if len(poses) >= MIN_POSE_FRACTION * len(rows) and not all(_is_in_box(row, *row[2:4]) for row in poses):
                return len(rows[0])
        return None

    def _long_rows(self) -> Iterator[list[float]]:
        for key in self._sources:
            with suppress(LabelError):  # reported in the file's own turn
                rows = (numbers(fields(line))[1:] for _, line in self._files.lines(key, MAX_BYTES_FOR_ONE_IMAGE))
                yield from (row for row in rows if len(row) > 4)


def _is_polygon(values: list[float]) -> bool:
    """Six values are a triangle, or a box with a score and a track's id. Only an id must be a whole number."""
    if len(values) == 6:
        return not any(value.is_integer() for value in values[4:])
    return len(values) >= 8 and len(values) % 2 == 0


def _has_visibility_flags(values: list[float]) -> bool:
    """A keypoint is x, y and 0, 1 or 2. A polygon may have 0 and 1 in those places too, at the image's edge."""
    flags = set(values[6::3])
    is_surely_no_polygon = 2 in flags or len(values) % 2 == 1 or values[4:] == [0] * (len(values) - 4)
    return len(values) % 3 == 1 and flags <= {0, 1, 2} and is_surely_no_polygon


def _are_keypoints_in_box(values: list[float], stride: int) -> bool:
    if (len(values) - 4) % stride:
        return False
    points = zip(values[4::stride], values[5::stride], strict=True)
    return all(_is_in_box(values, x, y) for x, y in points if x > 0 or y > 0)  # one that is hidden is at 0, 0


def _is_in_box(values: list[float], x: float, y: float) -> bool:
    return abs(x - values[0]) <= _KEYPOINT_REACH * values[2] and abs(y - values[1]) <= _KEYPOINT_REACH * values[3]
