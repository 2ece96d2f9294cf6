import contextlib
import math
import random
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from log_fixtures import TOPIC, samples, stamp_ns, write_run

from reeds_ros.codec import CODECS, FrameFormat
from reeds_ros.errors import CodecError, DataError, UsageError
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.frames import FrameDecoder
from reeds_ros.log.messages import COMPRESSED_IMAGE, IMAGE, header_message, message_class, serialize
from reeds_ros.log.pictures import decode_file, file_format

HEADER = header_message(7, "optical")


def noise(channels, bits):
    dtype = np.dtype(f"u{bits // 8}")
    return np.random.default_rng(0).integers(0, 1 << bits, (6, 5, channels), dtype)


def raw(encoding, pixels, padding=0, big_endian=False):
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"))
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)))
    height, width = pixels.shape[:2]
    return message_class(IMAGE)(
        HEADER, height, width, encoding, big_endian, rows.shape[1], rows.ravel()
    )


def compressed(content, label="png"):
    return message_class(COMPRESSED_IMAGE)(HEADER, label, np.frombuffer(content, np.uint8))


def png(pixels, pixel_format):
    """By FFmpeg, which shares no code with the decoder."""
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = pixels.shape[:2]
    encoder.pix_fmt, encoder.time_base = pixel_format, Fraction(1)
    frame = av.VideoFrame(encoder.width, encoder.height, pixel_format)
    rows = pixels.astype(pixels.dtype.newbyteorder(">")).reshape(len(pixels), -1).view(np.uint8)
    frame.planes[0].update(np.pad(rows, ((0, 0), (0, frame.planes[0].line_size - rows.shape[1]))))
    return b"".join(bytes(packet) for packet in encoder.encode(frame) + encoder.encode())


def run_of(tmp_path, *images):
    with BagWriter(tmp_path / "bag") as bag:
        for number, image in enumerate(images):
            bag.write(TOPIC, image.__msgtype__, 100 + number, serialize(image))
    return open_run(tmp_path / "bag")


def assert_decodes_to(run, expected, layout):
    expected = expected[..., 0] if layout != "rgb" else expected
    bits = 8 * expected.itemsize
    decoder = FrameDecoder.of(run, TOPIC)
    assert decoder.format == run.frame_format(TOPIC) == FrameFormat(5, 6, bits, layout)
    frame = decoder.parse(next(run.messages()))
    assert (frame.stamp_ns, frame.frame_id, decoder.independent) == (7, "optical", True)
    assert math.isnan(frame.exposure_s)
    for wanted in (
        expected.astype(np.uint16) << (16 - bits),
        (expected >> (bits - 8)).astype("u1"),
    ):
        out = np.zeros_like(wanted, order="C")
        decoder.decode(frame, out)
        assert np.array_equal(out, wanted)


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("frame_format", [FrameFormat(64, 48), FrameFormat(66, 50, 10, "grbg")])
def test_coded_frames_come_back_exactly(tmp_path, codec, frame_format):
    run = open_run(
        write_run(tmp_path / "run", numbers=range(7), codec=codec, frame_format=frame_format)
    )
    assert run.frame_format(TOPIC) == frame_format
    assert FrameDecoder.of(run, TOPIC).independent == (codec != "hevc")
    frames = list(run.frames(TOPIC))
    assert len(frames) == 7
    for number, (frame, pixels) in enumerate(frames):
        shift = 8 * pixels.itemsize - frame_format.bit_depth
        assert np.array_equal(pixels, samples(number, frame_format) << shift)
        assert (frame.stamp_ns, frame.frame_id) == (stamp_ns(number), "bow_optical")
        assert (frame.exposure_s, frame.gain_db, frame.codec) == (number / 1e3, 2, codec)


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (3, True)])
@pytest.mark.parametrize(
    ("name", "layout", "channels", "order"),
    [
        ("mono{}", "mono", 1, [0]),
        ("{}UC1", "mono", 1, [0]),
        *((f"bayer_{each}{{}}", each, 1, [0]) for each in ("rggb", "bggr", "gbrg", "grbg")),
        ("{}UC3", "rgb", 3, [2, 1, 0]),
        ("{}UC4", "rgb", 4, [2, 1, 0]),
        ("rgb{}", "rgb", 3, [0, 1, 2]),
        ("bgr{}", "rgb", 3, [2, 1, 0]),
        ("rgba{}", "rgb", 4, [0, 1, 2]),
        ("bgra{}", "rgb", 4, [2, 1, 0]),
    ],
)
def test_raw_images(tmp_path, name, layout, channels, order, bits, padding, big_endian):
    pixels = noise(channels, bits)
    run = run_of(tmp_path, raw(name.format(bits), pixels, padding, big_endian))
    assert_decodes_to(run, pixels[..., order], layout)


@pytest.mark.parametrize(
    ("pixel_format", "channels", "bits"),
    [
        *[("gray", 1, 8), ("ya8", 2, 8), ("rgb24", 3, 8), ("rgba", 4, 8)],
        *[("gray16be", 1, 16), ("ya16be", 2, 16), ("rgb48be", 3, 16), ("rgba64be", 4, 16)],
    ],
)
def test_pngs(tmp_path, pixel_format, channels, bits):
    pixels = noise(channels, bits)
    run = run_of(tmp_path, compressed(png(pixels, pixel_format)))
    assert_decodes_to(run, pixels[..., :3], "rgb" if channels > 2 else "mono")


def yuv_rows(encoding, y, u, v):
    """The planes as the kernel's V4L2 pages lay them out, and the chroma that each pixel has."""
    if encoding == "nv24":
        return [y, np.dstack([u, v]).reshape(len(y), -1)], u, v
    down = 2 if encoding.startswith("nv") else 1
    u, v = u[::down, ::2], v[::down, ::2]
    even, odd = y[:, ::2], y[:, 1::2]
    packed = {"uyvy": [u, even, v, odd], "yuyv": [even, u, odd, v], "nv12": [u, v], "nv21": [v, u]}
    name = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv"}.get(encoding, encoding)
    planes = [y] * (down - 1) + [np.dstack(packed[name]).reshape(len(u), -1)]
    return planes, *(each.repeat(down, 0).repeat(2, 1) for each in (u, v))


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize(
    "encoding", ["uyvy", "yuv422", "yuyv", "yuv422_yuy2", "nv12", "nv21", "nv24"]
)
def test_yuv_follows_bt601(tmp_path, encoding, padding):
    y, u, v = np.random.default_rng(0).integers(16, 236, (3, 6, 8), np.uint8)
    planes, u, v = yuv_rows(encoding, y, u, v)
    row_bytes = planes[0].shape[1]
    padded = [np.pad(p, ((0, 0), (0, padding * p.shape[1] // row_bytes))).ravel() for p in planes]
    image = message_class(IMAGE)(
        HEADER, 6, 8, encoding, False, row_bytes + padding, np.concatenate(padded)
    )
    [(_, pixels)] = run_of(tmp_path, image).frames(TOPIC)
    luma, blue, red = (y - 16.0) / 219, (u - 128.0) / 224 * 1.772, (v - 128.0) / 224 * 1.402
    green = -(0.299 * red + 0.114 * blue) / 0.587
    expected = (255 * np.dstack([luma + red, luma + green, luma + blue])).clip(0, 255)
    assert np.abs(pixels - expected).max() < 1


@pytest.mark.parametrize(
    ("label", "order"),
    [
        ("png", [0, 1, 2]),
        ("rgb8; png compressed bgr8", [0, 1, 2]),
        ("yuv422; png compressed bgr8", [0, 1, 2]),
        ("rgb8; png compressed rgb8", [2, 1, 0]),
    ],
)
def test_colours_are_in_the_order_that_image_transport_shows(tmp_path, label, order):
    pixels = noise(3, 8)
    run = run_of(tmp_path, compressed(png(pixels, "rgb24"), label))
    assert_decodes_to(run, pixels[..., order], "rgb")


def test_a_compressed_mosaic_keeps_its_pattern(tmp_path):
    pixels = noise(1, 8)
    image = compressed(png(pixels, "gray"), "bayer_rggb8; png compressed bayer_rggb8")
    assert_decodes_to(run_of(tmp_path, image), pixels, "rggb")


@pytest.mark.parametrize("progressive", [0, 1])
@pytest.mark.parametrize(("colour", "expected"), [((20, 90, 200), (200, 90, 20)), ((77,), (77,))])
def test_jpegs_are_not_rotated_by_exif(tmp_path, colour, expected, progressive):
    pixels = np.full((16, 32, len(colour)), colour, np.uint8)
    content = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_PROGRESSIVE, progressive])[1].tobytes()
    exif = b"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0"
    content = content[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2, "big") + exif + content[2:]
    assert cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR).shape[:2] == (32, 16)
    [(frame, decoded)] = run_of(tmp_path, compressed(content, "jpeg")).frames(TOPIC)
    assert (frame.codec, decoded.shape[:2]) == ("jpeg", (16, 32))
    assert np.abs(decoded.astype(int) - expected).max() <= 2


def short(image):
    image.data = image.data[:-1]
    return image


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda: raw("mono8", noise(1, 8)[:4]), "is 5x4 8-bit mono, but .* is 5x6 8-bit mono"),
        (lambda: raw("rgb8", noise(3, 8)), "is 5x6 8-bit rgb"),
        (lambda: raw("8UC2", noise(2, 8)), "'8UC2' is not read; mono, rgb"),
        (lambda: raw("yuv422", noise(2, 8)), "yuv422 needs even sizes, not 5x6"),
        (lambda: raw("nv21", noise(1, 8)[:, :4]), "cannot hold 4x6 pixels of nv21"),
        (lambda: compressed(bytes(40), "32FC1; compressedDepth"), "format is '32FC1; compressedD"),
        (lambda: short(raw("mono8", noise(1, 8))), "29 bytes in rows of 5 cannot hold"),
        (lambda: raw("mono16", noise(1, 8)), "cannot hold"),
        (lambda: compressed(b"GIF89a" * 9), "neither a JPEG nor a PNG"),
        (lambda: compressed(png(noise(1, 8), "gray")[:70]), "PNG is truncated or corrupt"),
        (lambda: compressed(b"\x89PNG\r\n\x1a\n" + b"\x7f" * 30), "outside the limits"),
    ],
)
def test_a_bad_frame_is_named(tmp_path, second, message):
    second, pixels = second(), noise(1, 8)
    first = raw("mono8", pixels) if second.__msgtype__ == IMAGE else compressed(png(pixels, "gray"))
    with pytest.raises(DataError, match=rf"segment_0\.mcap, .*{TOPIC} at 101 ns\): .*{message}"):
        list(run_of(tmp_path, first, second).frames(TOPIC))


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_damaged_files_decode_or_raise_and_cut_ones_always_raise(suffix):
    good, dice = cv2.imencode(suffix, noise(3, 8))[1].tobytes(), random.Random(0)
    wanted = file_format(good)
    out = np.empty(wanted.shape, np.uint8)
    for offset in range(len(good)):
        content = good[:offset] + dice.randbytes(1) + good[offset + 1 :]
        with contextlib.suppress(CodecError):
            if file_format(content) == wanted:
                decode_file(content, wanted, out)
        with pytest.raises(CodecError):
            decode_file(good[:offset], file_format(good[:offset]), out)


def test_a_frame_needs_its_key_frame(tmp_path):
    run = open_run(write_run(tmp_path / "run", numbers=range(2), codec="hevc"))
    decoder = FrameDecoder.of(run, TOPIC)
    with pytest.raises(DataError, match="needs a key frame"):
        decoder.decode(decoder.parse(next(run.messages([TOPIC], stamp_ns(1)))), decoder.empty())
    with pytest.raises(UsageError, match="not a picture"):
        FrameDecoder.of(run, "/notes")
