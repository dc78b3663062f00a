import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from data_connectors.errors import ImageError
from data_connectors.images import decode, read_size, upright_size
from data_connectors.storage import open_store

GREY = np.tile(np.linspace(0, 255, 48).astype(np.uint8), (32, 1))


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("mode", "format"),
    [("L", "PNG"), ("P", "PNG"), ("RGBA", "PNG"), ("CMYK", "JPEG"), ("I;16", "PNG"), ("I;16", "TIFF")],
)
def test_every_colour_mode_gives_the_same_picture(mode, format):
    image = Image.fromarray(GREY.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(GREY).convert(mode)
    np.testing.assert_allclose(decode(encoded(image, format)), np.dstack([GREY] * 3), atol=4)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_orientation_is_applied_to_pixels_and_size(tmp_path, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.ImageDescription] = "longer than the first read" * 400
    store = open_store(tmp_path)
    store.write("turned", encoded(Image.fromarray(np.rot90(GREY)).convert("RGB"), format, exif=exif))
    np.testing.assert_allclose(decode(store.read("turned"))[..., 0], GREY, atol=6)
    assert read_size(store, "turned") == (48, 32)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"<html>", "not an image"),
        (lambda: encoded(Image.effect_noise((200, 200), 50), "JPEG")[:3000], "truncated"),
        (lambda: encoded(Image.new("1", (9000, 9000)), "PNG"), "more than 80,000,000 pixels"),
    ],
)
def test_bad_images_name_their_fault(content, cause):
    with pytest.raises(ImageError, match=cause):
        decode(content())


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}])
def test_both_jpeg_routes_give_the_same_pixels(mode, options):
    file = io.BytesIO()
    noise = np.random.default_rng(0).integers(256, size=(37, 53, 3), dtype=np.uint8)
    Image.fromarray(noise).convert(mode).save(file, "JPEG", **options)
    assert np.array_equal(decode(file.getvalue()), decode(file.getvalue() + b"a trailer, as some cameras write"))


NOISE = np.random.default_rng(0).integers(256, size=(200, 300, 3), dtype=np.uint8)  # as a PNG, longer than both ends
XMP = b'<rdf:Description tiff:Orientation="6"/>'


def exif_block(*entries):
    """Each entry is a tag, a type, a count and four bytes."""
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"II*\0" + struct.pack("<IH", 8, len(entries)) + packed + bytes(4)


TURNED = (ExifTags.Base.Orientation, 3, 1, b"\6")
RAW_PROFILE = b"Raw profile type exif\0\0" + zlib.compress(b"\nexif\n26\n" + exif_block(TURNED).hex().encode())


def sizes(tmp_path, content):
    """As the index, the server and the decoder see it."""
    (tmp_path / "image").write_bytes(content)
    return {read_size(open_store(tmp_path), "image"), upright_size(content), decode(content).shape[1::-1]}


@pytest.mark.parametrize("number", range(10))
def test_every_orientation_turns_as_in_pillow(number):
    content = encoded(Image.fromarray(NOISE), "JPEG", exif=b"Exif\0\0" + exif_block((*TURNED[:3], bytes([number]))))
    assert np.array_equal(decode(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content))))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    ("exif", "size"),
    [
        (exif_block(TURNED, (ExifTags.Base.XResolution, 2, 3, b"72")), (200, 300)),
        (exif_block((ExifTags.Base.Make, 11, 1, b"1234"), TURNED), (200, 300)),
        (exif_block(TURNED, (ExifTags.IFD.GPSInfo, 2, 4, b"abc")), (200, 300)),
        (exif_block((ExifTags.Base.Orientation, 2, 3, b"up")), (300, 200)),
        (b"no TIFF header", (300, 200)),
        (b"II*\0", (300, 200)),
    ],
)
def test_faulty_exif_does_not_spoil_an_image(tmp_path, format, exif, size):
    assert sizes(tmp_path, encoded(Image.fromarray(NOISE), format, exif=b"Exif\0\0" + exif)) == {size}


@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.parametrize(
    "chunk",
    [b"eXIf" + exif_block(TURNED), b"iTXtXML:com.adobe.xmp\0\0\0\0\0" + XMP, b"zTXt" + RAW_PROFILE],
    ids=["exif", "xmp", "imagemagick"],
)
def test_a_png_is_turned_wherever_it_says_so(tmp_path, chunk, is_late):
    plain = encoded(Image.fromarray(np.rot90(NOISE)), "PNG")
    place = -12 if is_late else 33
    content = plain[:place] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + plain[place:]
    assert sizes(tmp_path, content) == {(300, 200)}
    assert np.array_equal(decode(content), NOISE)


@pytest.mark.parametrize("format", ["JPEG", "WEBP", "TIFF"])
def test_an_orientation_in_xmp_counts(tmp_path, format):
    options = {"tiffinfo": {700: XMP}} if format == "TIFF" else {"xmp": XMP}
    assert sizes(tmp_path, encoded(Image.fromarray(NOISE), format, **options)) == {(200, 300)}


def saved(values, suffix=".tif"):
    return cv2.imencode(suffix, values)[1].tobytes()


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("suffix", "dtype", "coldest", "warmest"),
    [
        (".png", np.uint16, 7000, 9000),
        (".tif", np.uint16, 7000, 9000),
        (".png", np.uint16, 0, 4095),
        (".tif", np.int16, -500, 1500),
        (".tif", np.int32, 290_000, 310_000),
        (".tif", np.float32, -12.5, 41),
        (".tif", np.float64, 0, 1),
    ],
)
def test_raw_frames_are_stretched(tmp_path, suffix, dtype, coldest, warmest, channels):
    values = (coldest + GREY / 255 * (warmest - coldest)).astype(dtype)
    content = saved(np.dstack([values] * channels), suffix)
    np.testing.assert_allclose(decode(content), np.dstack([GREY] * 3), atol=6)
    assert sizes(tmp_path, content) == {(48, 32)}


@pytest.mark.parametrize(
    ("dtype", "place", "value"),
    [
        (np.uint16, np.s_[5, 5], 16383),
        (np.uint16, np.s_[:, 9], 12),
        (np.uint16, np.s_[:8], 0),
        (np.float32, np.s_[:8], np.nan),
        (np.float32, np.s_[:8], -9999),
        (np.float32, np.s_[:8], -3.4e38),
        (np.float32, np.s_[5, 5], np.inf),
    ],
)
def test_dead_pixels_and_gaps_leave_the_rest_as_it_was(dtype, place, value):
    clean = np.tile(np.linspace(7000, 9000, 96), (64, 1)).astype(dtype)
    faulty = clean.copy()
    faulty[place] = value
    assert np.array_equal(*(decode(saved(values))[faulty == clean] for values in (faulty, clean)))


def test_a_small_warm_vehicle_keeps_its_detail_and_the_sun_leaves_contrast():
    frame = np.tile(np.linspace(7000, 8000, 320), (256, 1)).astype(np.uint16)
    frame[100:104, 100:108], frame[104:108, 100:108] = 8500, 9000
    assert decode(saved(frame))[[0, 101, 105], [319, 101, 101], 0].tolist() == [128, 191, 255]
    frame[:20, :20] = 60000
    assert decode(saved(frame))[-1, -1, 0] > 60


def test_a_finished_16_bit_picture_keeps_its_tones():
    picture = NOISE // 2 + 40
    assert np.array_equal(decode(saved(picture[..., ::-1].astype(np.uint16) * 257, ".png")), picture)


@pytest.mark.parametrize("value", [0, 21.5, np.nan])
def test_a_frame_of_one_value_is_black(value):
    assert not decode(saved(np.full((8, 8), value, np.float32))).any()


def test_a_bigtiff_opens():
    assert np.array_equal(decode(encoded(Image.fromarray(NOISE), "TIFF", big_tiff=True)), NOISE)
