"""The one decoder and the one resize, so that training, scoring and serving see the same pixels."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from data_connectors.errors import ImageError, OversizeImageError
from data_connectors.storage import Store

Pixels = NDArray[np.uint8]  # (height, width, 3), RGB

BACKGROUND = 114  # the grey of every pixel that no image covers
MAX_PIXELS = 80_000_000
SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")

_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_LONG_HEADER_BYTES = 262_144  # drones put a preview in theirs
_JPEG_END = b"\xff\xd9"
_QUARTER_TURNS = {5, 6, 7, 8}


def is_image(key: str) -> bool:
    return key.lower().endswith(SUFFIXES)


def decode(content: bytes) -> Pixels:
    """The upright picture in 8-bit RGB."""
    with _opened(content) as image:
        if (pixels := _plain_jpeg(image, content)) is not None:
            return pixels
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
            return np.repeat((np.asarray(image) >> 8).astype(np.uint8)[..., None], 3, axis=2)
        if image.mode in ("I", "F"):
            raise ImageError("32-bit pixels have no agreed range; save the image with 8 or 16 bits")
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def read_size(store: Store, key: str) -> tuple[int, int]:
    """The upright (width, height), from the first bytes where they suffice."""
    for first_bytes in (store.cheap_bytes, _LONG_HEADER_BYTES):
        if (head := store.read(key, first_bytes)).startswith((b"II", b"MM")):
            break  # a TIFF's tags can be anywhere, and Pillow makes do without those that are cut off
        try:
            return upright_size(head)
        except OversizeImageError:
            raise
        except ImageError:
            continue
    return upright_size(store.read(key))


def scaled_size(width: int, height: int, factor: float) -> tuple[int, int]:
    return max(round(width * factor), 1), max(round(height * factor), 1)


def resize(pixels: Pixels, factor: float) -> Pixels:
    height, width = pixels.shape[:2]
    size = scaled_size(width, height, factor)
    if size == (width, height):
        return pixels
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA if factor < 1 else cv2.INTER_LINEAR))


def encode_jpeg(pixels: Pixels, comment: bytes = b"") -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=92, comment=comment)
    return buffer.getvalue()


def _plain_jpeg(image: Image.Image, content: bytes) -> Pixels | None:
    """OpenCV gives the same pixels in half the time, and lets other threads run. It would pad a file cut short."""
    is_upright = image.format == "JPEG" and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    if not (is_upright and image.mode in ("RGB", "L") and content.endswith(_JPEG_END)):
        return None
    return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)  # type: ignore[return-value]


def upright_size(content: bytes) -> tuple[int, int]:
    with _opened(content) as image:
        # Pillow decodes a whole PNG to look for EXIF; where there is any, it nearly always precedes the pixels.
        if image.format == "TIFF" or (image.format == "PNG" and "exif" not in image.info):
            return image.size  # Pillow turns a TIFF upright itself
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        return (image.height, image.width) if turned else image.size


@contextmanager
def _opened(content: bytes) -> Iterator[Image.Image]:
    too_large = f"the image has more than {MAX_PIXELS:,} pixels"
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise OversizeImageError(too_large)
        yield image
    except Image.DecompressionBombError as error:
        raise OversizeImageError(too_large) from error
    except UnidentifiedImageError as error:
        raise ImageError(f"not an image of a known kind ({', '.join(_FORMATS)})") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(f"damaged image: {error}") from error
