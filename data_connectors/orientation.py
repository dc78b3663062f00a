"""Which way up an image is. The index and the decoder both ask here, so they cannot disagree."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

PNG_END_BYTES = 1 << 17  # metadata that follows a PNG's pixels is looked for in these; EXIF takes up to half
PARSING_ERRORS = (OSError, SyntaxError, ValueError, TypeError, LookupError, OverflowError, struct.error)  # Pillow's

_PNG_METADATA = (b"eXIf", b"tEXt", b"zTXt", b"iTXt")
_PNG_HEADER_BYTES = 33
_QUARTER_TURNS = (5, 6, 7, 8)
_FLIP_CODES = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}  # OpenCV's, for after any transposition

# Pillow warns of each faulty tag, without naming the file, and no tag but the orientation matters here.
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")


def orientation(image: Image.Image, end: bytes) -> int:
    """EXIF's number from 1 to 8, or else XMP's, without decoding. `end` is the file's last `PNG_END_BYTES`."""
    if image.format == "TIFF":
        return 1  # Pillow turns a TIFF upright itself
    try:
        metadata = image.info | _late_metadata(end) if image.format == "PNG" else image.info
        number = _holding(metadata).getexif().get(ExifTags.Base.Orientation, 1)
    except PARSING_ERRORS:
        return 1  # as in a browser, unreadable metadata does not spoil the picture
    return int(number) if number in range(1, 9) else 1


def turned_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The width and height once an EXIF orientation is applied."""
    return (size[1], size[0]) if orientation in _QUARTER_TURNS else size


def upright(pixels: NDArray[np.uint8], orientation: int) -> NDArray[np.uint8]:
    """Apply an EXIF orientation to the pixels."""
    if orientation in _QUARTER_TURNS:
        pixels = np.asarray(cv2.transpose(pixels))
    if orientation in _FLIP_CODES:
        pixels = np.asarray(cv2.flip(pixels, _FLIP_CODES[orientation]))
    return pixels


def _holding(metadata: dict[Any, Any]) -> Image.Image:
    """Asked for its own EXIF, a PNG would decode all its pixels first."""
    holder = Image.Image()
    holder.info = metadata
    return holder


def _late_metadata(end: bytes) -> dict[Any, Any]:
    """Pillow reads the chunks once they stand before the pixels, in a PNG of one pixel."""
    chunks = b"".join(_metadata_chunks(end))
    if not chunks:
        return {}
    file = io.BytesIO()
    Image.new("1", (1, 1)).save(file, "PNG")
    blank = file.getvalue()
    return Image.open(io.BytesIO(blank[:_PNG_HEADER_BYTES] + chunks + blank[_PNG_HEADER_BYTES:])).info


def _metadata_chunks(end: bytes) -> Iterator[bytes]:
    """A chunk is a length, a name, data and a checksum. The checksum tells it from pixels that spell its name."""
    for name in _PNG_METADATA:
        start = end.find(name, 4)
        while start >= 0:
            stop = start + 4 + int.from_bytes(end[start - 4 : start])
            is_within = stop + 4 <= len(end)
            if is_within and end[stop : stop + 4] == zlib.crc32(end[start:stop]).to_bytes(4):
                yield end[start - 4 : stop + 4]
            start = end.find(name, stop if is_within else start + 4)
