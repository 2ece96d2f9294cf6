import hashlib
import struct
import sys
import threading

import numpy as np
import pytest
from codec_frames import decoded, random_frame, shifted
from hypothesis import given, settings
from hypothesis import strategies as st

from reeds_ros.codec import FrameFormat, _kernel, reference
from reeds_ros.codec.bitplane import BitplaneDecoder, BitplaneEncoder
from reeds_ros.errors import CodecError

PATHS = [False, True] if _kernel.has_avx2() else [False]
each_path = pytest.mark.parametrize("avx2", PATHS, ids=lambda avx2: "avx2" if avx2 else "portable")


def formats(depths):
    layouts = st.sampled_from(["mono", "rggb"])
    return st.builds(FrameFormat, st.integers(1, 140), st.integers(1, 40), depths, layouts)


def encode(samples, frame_format, **options):
    return bytes(BitplaneEncoder(frame_format, **options).encode(samples).data)


def pack10(samples):
    bits = (samples.reshape(-1, 1) >> np.arange(10)) & 1
    return np.packbits(bits.astype(np.uint8), bitorder="little").tobytes()


@settings(max_examples=400)
@given(formats(st.integers(8, 16)), st.integers(0, 16), st.sampled_from([8, 16, 280]))
def test_both_paths_and_the_reference_agree(frame_format, noise_bits, strip_rows):
    samples = random_frame(frame_format, frame_format.width, noise_bits)
    (packet,) = {encode(samples, frame_format, strip_rows=strip_rows, avx2=path) for path in PATHS}
    np.testing.assert_array_equal(reference.decode(packet), samples)
    expected = shifted(samples, frame_format)
    for path in PATHS:
        decoder = BitplaneDecoder(frame_format, avx2=path)
        np.testing.assert_array_equal(decoded(decoder, packet, frame_format), expected)
        top_bits = decoded(decoder, packet, frame_format, np.uint8)
        np.testing.assert_array_equal(top_bits, expected >> 8)


@each_path
@pytest.mark.parametrize("depth", range(8, 17))
def test_residuals_on_the_edge_of_each_plane_count(avx2, depth):
    sizes = [(1 << bits) + offset for bits in range(depth) for offset in (-2, -1, 0, 1)]
    jumps = np.array(sizes + [-size for size in sizes])
    frame_format = FrameFormat(32 * len(jumps), 8, depth)
    samples = np.full(frame_format.shape, 1 << (depth - 1))
    samples[3:, 5::32] += jumps  # one in each tile
    samples = (samples % (1 << depth)).astype(np.uint8 if depth == 8 else np.uint16)
    packet = encode(samples, frame_format, avx2=avx2)
    np.testing.assert_array_equal(reference.decode(packet), samples)
    out = decoded(BitplaneDecoder(frame_format, avx2=avx2), packet, frame_format)
    np.testing.assert_array_equal(out, shifted(samples, frame_format))


def test_the_example_of_the_format_page():
    samples = np.array([[401, 400], [399, 400], [399, 401]], np.uint16)
    packet = "52425001 02000000 03000000 0a 01 1801  0e000000  6464  0200000000000000  0200 0304"
    assert encode(samples, FrameFormat(2, 3, 10)) == bytes.fromhex(packet)


@each_path
def test_version_1_never_changes(avx2):
    digest = hashlib.sha256()
    y, x = np.mgrid[:45, :101]
    for depth in range(8, 17):
        samples = (x * x * y + 3 * y * y) // 7 % (1 << depth)
        for layout in ("mono", "grbg"):
            frame = samples.astype(np.uint8 if depth == 8 else np.uint16)
            digest.update(
                encode(frame, FrameFormat(101, 45, depth, layout), strip_rows=16, avx2=avx2)
            )
    assert digest.hexdigest()[:32] == "1bad541a340ed0f062defebbce37820c"


@each_path
def test_packed_input_is_genicam_10p(avx2):
    encoder = BitplaneEncoder(FrameFormat(4, 1, 10), avx2=avx2)
    packet = encoder.encode_packed10(bytes.fromhex("01083000ff"))
    assert reference.decode(bytes(packet.data)).tolist() == [[1, 2, 3, 1020]]


@given(formats(st.just(10)) | st.just(FrameFormat(128, 24, 10)), st.integers(0, 10))
def test_packed_input_gives_the_same_packet(frame_format, noise_bits):
    samples = random_frame(frame_format, noise_bits=noise_bits)
    for path in PATHS:
        packet = BitplaneEncoder(frame_format, avx2=path).encode_packed10(pack10(samples))
        assert packet.data == encode(samples, frame_format)


def test_packed_input_of_the_wrong_size_or_depth_is_refused():
    with pytest.raises(CodecError, match="has 19 bytes, but 4x4 needs 20"):
        BitplaneEncoder(FrameFormat(4, 4, 10)).encode_packed10(bytes(19))
    with pytest.raises(CodecError, match="needs a bit depth of 10"):
        BitplaneEncoder(FrameFormat(4, 4, 12)).encode_packed10(bytes(20))


@each_path
def test_a_sample_beyond_the_bit_depth_is_refused_wherever_it_is(avx2):
    frame_format = FrameFormat(70, 19, 10)
    encoder = BitplaneEncoder(frame_format, avx2=avx2)
    for y, x in np.ndindex(frame_format.shape):
        samples = np.full(frame_format.shape, 1023, np.uint16)
        samples[y, x] = 1024 << (x % 6)
        with pytest.raises(CodecError, match=f"row {y} has a sample that does not fit in 10 bits"):
            encoder.encode(samples)


@pytest.mark.parametrize("layout", ["mono", "bggr"])
def test_a_strip_is_coded_without_the_others(layout):
    whole = FrameFormat(75, 37, 12, layout)
    samples = random_frame(whole, noise_bits=6)
    parts = np.split(samples, [16, 32])
    strips = [encode(part, FrameFormat(75, len(part), 12, layout))[20:] for part in parts]
    table = struct.pack("<3I", *map(len, strips))
    assert encode(samples, whole, strip_rows=16)[16:] == table + b"".join(strips)


def test_bayer_is_predicted_within_each_colour():
    flat_colour = np.tile(np.array([[100, 900], [500, 300]], np.uint16), (32, 32))
    packet = encode(flat_colour, FrameFormat(64, 64, 10, "rggb"))
    header, seed, codes = 20, 2 * 64, 64 * 64 // 32
    assert len(packet) == header + seed + codes


@each_path
def test_a_packet_of_any_other_length_is_refused(avx2):
    frame_format = FrameFormat(40, 20, 10)
    packet = encode(random_frame(frame_format, noise_bits=4), frame_format, strip_rows=8)
    decoder = BitplaneDecoder(frame_format, avx2=avx2)
    for damaged in [*(packet[:size] for size in range(len(packet))), packet + b"\0"]:
        with pytest.raises(CodecError, match=r"bitplane header|cut short"):
            decoded(decoder, damaged, frame_format)


@pytest.mark.parametrize(
    ("offset", "value", "message"),
    [
        (0, 0, "does not start with a bitplane header"),
        (3, 2, "version 2, but this release reads only version 1; upgrade"),
        (4, 3, "holds 3x3 10-bit mono, not 2x3 10-bit mono"),
        (13, 2, "holds 2x3 10-bit Bayer, not"),
        (14, 1, "strips do not add up"),
        (22, 1, "damaged in the strip from row 0"),
    ],
)
def test_damage_is_named(offset, value, message):
    frame_format = FrameFormat(2, 3, 10)
    packet = bytearray(encode(np.zeros((3, 2), np.uint16), frame_format))
    packet[offset] = value
    with pytest.raises(CodecError, match=message):
        decoded(BitplaneDecoder(frame_format), packet, frame_format)


def test_more_planes_than_bits_are_refused():
    frame_format = FrameFormat(1, 1, 8)
    header = encode(np.zeros((1, 1), np.uint8), frame_format)[:16]

    def decode_with(planes):
        strip = bytes([0, planes]) + bytes(7 + 2 * planes)
        packet = header + struct.pack("<I", len(strip)) + strip
        return decoded(BitplaneDecoder(frame_format), packet, frame_format)

    assert decode_with(8) == 0
    with pytest.raises(CodecError, match="damaged"):
        decode_with(9)


@pytest.mark.parametrize("direction", ["encode", "decode"])
def test_other_threads_run_meanwhile(direction):
    frame_format = FrameFormat(1024, 1024, 10)
    samples = random_frame(frame_format)
    encoder, decoder = BitplaneEncoder(frame_format), BitplaneDecoder(frame_format)
    packet, out = encode(samples, frame_format), np.empty_like(samples)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait(60) and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a release of the GIL lets the other thread in
    try:
        other.start()
        go.set()
        for _ in range(2000):
            encoder.encode(samples) if direction == "encode" else decoder.decode(packet, out)
            if ran.is_set():
                break
        assert ran.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()
