"""What holds for every codec."""

import hashlib
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from codec_frames import decoded, random_frame, shifted

from reeds_ros.codec import CODECS, FrameFormat, create_decoder, create_encoder
from reeds_ros.errors import CodecError

each_codec = pytest.mark.parametrize("name", CODECS)
DEPTHS = [(name, depth) for name in CODECS for depth in range(8, CODECS[name].max_bit_depth + 1)]
REAL = [
    ("canon_rggb14_1734x1156.png", 14, "rggb"),
    ("nikon_rggb14_768x512.png", 14, "rggb"),
    ("outdoor1_grbg8_2592x1536.png", 8, "grbg"),
]


def check_stream(name, frame_format):
    """Each packet gives its own frame at once, in both output types."""
    encoder = create_encoder(name, frame_format, key_interval=3)
    decoders = {}
    for index, noise_bits in enumerate([None, 0, 3, 7]):
        samples = random_frame(frame_format, index, noise_bits)
        packet = encoder.encode(samples)
        assert packet.key_frame == (CODECS[name].independent or index % 3 == 0)
        for dtype, drop in ((np.uint16, 0), (np.uint8, 8)):
            if index == 0:
                decoders[dtype] = create_decoder(name, frame_format, packet.config)
            out = decoded(decoders[dtype], packet.data, frame_format, dtype)
            np.testing.assert_array_equal(out, shifted(samples, frame_format) >> drop)


@pytest.mark.parametrize(("name", "depth"), DEPTHS)
def test_every_bit_depth_is_exact(name, depth):
    check_stream(name, FrameFormat(97, 66, depth))


@each_codec
@pytest.mark.parametrize("layout", ["mono", "gbrg"])
@pytest.mark.parametrize("size", [(1, 1), (2, 2), (1, 70), (71, 1), (31, 33), (35, 34), (2049, 3)])
def test_odd_and_tiny_sizes_are_exact(name, layout, size):
    check_stream(name, FrameFormat(*size, 10, layout))


@pytest.mark.parametrize(
    ("name", "file", "depth", "layout"),
    [(name, *real) for name in CODECS for real in REAL if real[1] <= CODECS[name].max_bit_depth],
)
def test_real_sensor_frames_keep_their_published_hash(data, name, file, depth, layout):
    cases = json.loads((data / "codec" / "expected.json").read_text())["cases"]
    figures = next(case["figures"] for case in cases if case["name"] == file)
    samples = cv2.imread(str(data / "codec" / file), cv2.IMREAD_UNCHANGED)
    frame_format = FrameFormat(samples.shape[1], samples.shape[0], depth, layout)
    packet = create_encoder(name, frame_format).encode(samples)
    out = decoded(create_decoder(name, frame_format, packet.config), packet.data, frame_format)
    restored = (out >> (16 - depth)).astype(samples.dtype)
    assert hashlib.sha256(restored).hexdigest() == figures["pixels_sha256"]
    assert len(packet.data) < figures["png_6_bytes"]


@each_codec
def test_views_are_taken_as_frames_and_as_packets(name):
    frame_format = FrameFormat(64, 40, 10)
    samples = random_frame(FrameFormat(128, 40, 10))[::-1, ::2]
    packet = create_encoder(name, frame_format).encode(samples)
    message = b"\0" + bytes(packet.data) + b"\xff" * 9
    decoder = create_decoder(name, frame_format, packet.config)
    for view in (memoryview(message)[1:-9], np.frombuffer(message, np.uint8)[1:-9]):
        np.testing.assert_array_equal(decoded(decoder, view, frame_format), samples << 6)


@each_codec
def test_a_wrong_frame_is_refused_and_the_stream_goes_on(name):
    frame_format = FrameFormat(8, 6, 9)
    encoder = create_encoder(name, frame_format)
    good = random_frame(frame_format)
    too_bright = good.copy()
    too_bright[4, 2] = 512
    with pytest.raises(CodecError, match="row 4 has a sample that does not fit in 9 bits"):
        encoder.encode(too_bright)
    for wrong in (good.T, good.astype(np.uint8), good.astype(np.int16), good.astype(">u2")):
        with pytest.raises(CodecError, match=r"9-bit stream takes uint16 of shape \(6, 8\)"):
            encoder.encode(wrong)
    packet = encoder.encode(good)
    out = decoded(create_decoder(name, frame_format, packet.config), packet.data, frame_format)
    np.testing.assert_array_equal(out, good << 7)


@each_codec
def test_a_wrong_output_is_refused(name):
    frame_format = FrameFormat(8, 6)
    packet = create_encoder(name, frame_format).encode(random_frame(frame_format))
    decoder = create_decoder(name, frame_format, packet.config)
    read_only = np.frombuffer(bytes(48), np.uint8).reshape(6, 8)
    for out in (
        np.empty((8, 6), "u1"),
        np.empty((6, 8), "i2"),
        np.empty((8, 6), "u1").T,
        read_only,
    ):
        with pytest.raises(CodecError, match="writable, C-contiguous"):
            decoder.decode(packet.data, out)


@pytest.mark.parametrize(
    ("name", "other"),
    [(name, FrameFormat(40, 40, 8)) for name in CODECS]
    + [(name, FrameFormat(48, 40, 10)) for name in ("bitplane", "hevc")],  # FFV1 stores no size
)
def test_a_packet_of_another_format_is_refused(name, other):
    frame_format = FrameFormat(40, 40, 10)
    packet = create_encoder(name, other).encode(random_frame(other))
    with pytest.raises(CodecError):
        decoded(create_decoder(name, frame_format, packet.config), packet.data, frame_format)


@pytest.mark.parametrize(
    ("name", "frame_format", "message"),
    [
        ("bitplanes", FrameFormat(4, 4), "no codec 'bitplanes'; did you mean 'bitplane'"),
        ("hevc", FrameFormat(4, 4, 11), "up to 10 bits a sample, not 11; use bitplane or ffv1"),
        ("ffv1", FrameFormat(4, 4, 8, "rgb"), "mono and Bayer frames, not RGB"),
    ],
)
def test_what_a_codec_cannot_hold_is_named(name, frame_format, message):
    with pytest.raises(CodecError, match=message):
        create_encoder(name, frame_format)
    with pytest.raises(CodecError, match=message):
        create_decoder(name, frame_format, b"")


def test_importing_the_package_does_not_load_ffmpeg():
    code = "import sys, reeds_ros.codec; sys.exit('av' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
