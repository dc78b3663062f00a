"""The one decoder and the one resize, so that training, scoring and serving see the same pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base as Tag

from data_connectors.errors import ImageError, OversizeImageError
from data_connectors.orientation import PARSING_ERRORS, PNG_END_BYTES, orientation, turned_size, upright
from data_connectors.storage import Store
from data_connectors.stretching import to_8_bits

Pixels = NDArray[np.uint8]  # (height, width, 3), RGB

BACKGROUND = 114  # the grey of every pixel that no image covers
MAX_PIXELS = 80_000_000
MAX_JPEG_SIDE = 65_500
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_LONG_HEADER_BYTES = 262_144  # drones put a preview in theirs
_JPEG_END = b"\xff\xd9"
_PNG_START, _PNG_DEPTH_AT = b"\x89PNG", 24
_BIG_TIFF_STARTS = (b"II+\0", b"MM\0+")
_TIFF_STARTS = (b"II*\0", b"MM\0*", *_BIG_TIFF_STARTS)
_TIFF_RGB, _TIFF_FLOAT = 2, 3
_TOO_LARGE = f"the image has more than {MAX_PIXELS:,} pixels"


def is_image(key: str) -> bool:
    """Whether a name has an image's suffix."""
    return key.lower().endswith(SUFFIXES)


def decode(content: bytes) -> Pixels:
    """The upright picture in 8-bit RGB. Deeper pixels are stretched, as `to_8_bits` says."""
    with _explained():
        if _deep_tiff_size(content):
            return _deep_pixels(content)  # OpenCV turns a TIFF upright itself
        image = _open(content)
        turn = orientation(image, content[-PNG_END_BYTES:])
        return upright(_stored_pixels(image, content), turn)


def read_size(store: Store, key: str) -> tuple[int, int]:
    """The upright (width, height), from the ends of the file where they suffice."""
    for first_bytes in (store.cheap_bytes, _LONG_HEADER_BYTES):
        head = store.read(key, first_bytes)
        if len(head) < first_bytes:
            return upright_size(head)
        if head.startswith(_TIFF_STARTS):
            break  # a TIFF's tags can be anywhere, and Pillow makes do without those that are cut off
        try:
            return _upright_size(head, store.read_end(key, PNG_END_BYTES) if head.startswith(_PNG_START) else b"")
        except OversizeImageError:
            raise
        except ImageError:
            continue
    return upright_size(store.read(key))


def upright_size(content: bytes) -> tuple[int, int]:
    """The (width, height) that `decode` would give."""
    return _upright_size(content, content[-PNG_END_BYTES:])


def scaled_size(width: int, height: int, factor: float) -> tuple[int, int]:
    """The width and height after scaling by `factor`, each at least 1."""
    return max(round(width * factor), 1), max(round(height * factor), 1)


def resize(pixels: Pixels, factor: float) -> Pixels:
    """Scale a picture by `factor`. Shrinking averages over areas, so that small objects do not alias."""
    height, width = pixels.shape[:2]
    size = scaled_size(width, height, factor)
    if size == (width, height):
        return pixels
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR))


def encode_jpeg(pixels: Pixels, comment: bytes = b"") -> bytes:
    """Encode RGB pixels as a JPEG file, with an optional comment."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=92, comment=comment)
    return buffer.getvalue()


def _upright_size(head: bytes, end: bytes) -> tuple[int, int]:
    with _explained():
        if size := _deep_tiff_size(head):
            return size
        image = _open(head)
        return turned_size(image.size, orientation(image, end))


def _stored_pixels(image: Image.Image, content: bytes) -> Pixels:
    if image.format == "JPEG" and image.mode in ("RGB", "L") and content.endswith(_JPEG_END):
        # OpenCV gives the same pixels in half the time, and lets other threads run. It would pad a file cut short.
        pixels = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
        if pixels is not None:
            return np.asarray(pixels)
    if image.mode.startswith(("I", "F")):
        return to_8_bits(np.asarray(image))
    if image.format == "PNG" and content[_PNG_DEPTH_AT] == 16:
        image.load()  # names any damage
        return _deep_pixels(content)
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _deep_pixels(content: bytes) -> Pixels:
    """For what Pillow cuts to its upper 8 bits, or cannot open."""
    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise ImageError("damaged image: its pixels cannot be decoded")
    return to_8_bits(values if values.ndim == 2 else values[..., 2::-1])


def _deep_tiff_size(content: bytes) -> tuple[int, int] | None:
    """The upright size of a TIFF with 64-bit pixels, or with colours of over 8 bits. None for any other file."""
    if not content.startswith(_TIFF_STARTS):
        return None
    file = io.BytesIO(content)
    tags = TiffImagePlugin.ImageFileDirectory_v2(file.read(16 if content.startswith(_BIG_TIFF_STARTS) else 8))
    file.seek(tags.next)
    tags.load(file)
    bits = int(np.max(tags.get(Tag.BitsPerSample, 1)))
    bands, is_rgb = tags.get(Tag.SamplesPerPixel, 1), tags.get(Tag.PhotometricInterpretation) == _TIFF_RGB
    if bits == 16 and np.max(tags.get(Tag.SampleFormat, 1)) == _TIFF_FLOAT:
        raise ImageError("a TIFF of 16-bit floats; save it with 32-bit ones")
    if not (bits == 64 or (bits > 8 and is_rgb)):
        return None
    if not (bands == 1 or (is_rgb and tags.get(Tag.PlanarConfiguration, 1) == 1)):
        raise ImageError(f"a TIFF of {bands} separate {bits}-bit bands; save one band, or interleaved RGB")
    size = int(tags[Tag.ImageWidth]), int(tags[Tag.ImageLength])
    _require_allowed(size)
    return turned_size(size, tags.get(Tag.Orientation, 1))


def _open(content: bytes) -> Image.Image:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        image = Image.open(io.BytesIO(content), formats=_FORMATS)
    _require_allowed(image.size)
    return image


def _require_allowed(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise OversizeImageError(_TOO_LARGE)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise OversizeImageError(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise ImageError(f"not an image of a known kind ({', '.join(_FORMATS)}; grey or colour)") from error
    except (*PARSING_ERRORS, cv2.error) as error:
        raise ImageError(f"damaged image: {error}") from error
