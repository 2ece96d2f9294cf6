import io
import re

import av
import numpy as np
import pytest
from av.video.frame import PictureType
from codec_frames import decoded, random_frame

from reeds_ros.codec import FrameFormat, create_decoder, create_encoder
from reeds_ros.codec.checksums import ffv1_is_whole, ffv1_slices
from reeds_ros.codec.pictures import Picture
from reeds_ros.errors import CodecError

FORMAT = FrameFormat(100, 70, 10)
VPS, SPS, PPS = 32, 33, 34
each_codec = pytest.mark.parametrize("name", ["hevc", "ffv1"])


def panning(count):
    """Frames that differ by a shift, so that HEVC predicts one from another."""
    return [np.roll(random_frame(FORMAT, noise_bits=6), index, axis=1) for index in range(count)]


def stream(name, frames, key_interval, forced=()):
    encoder = create_encoder(name, FORMAT, key_interval=key_interval)
    return [encoder.encode(frame, key_frame=i in forced) for i, frame in enumerate(frames)]


def plane(picture, index):
    rows = np.frombuffer(picture.planes[index], "<u2").reshape(picture.planes[index].height, -1)
    return rows[:, : picture.planes[index].width]


def test_hevc_packets_join_into_an_ordinary_video_file():
    frames = panning(7)
    file = io.BytesIO(b"".join(packet.data for packet in stream("hevc", frames, 4)))
    with av.open(file, format="hevc") as container:
        assert container.streams.video[0].profile == "Main 10"
        pictures = list(container.decode())
    assert "".join(PictureType(picture.pict_type).name for picture in pictures) == "IPPPIPP"
    for picture, frame in zip(pictures, frames, strict=True):
        assert picture.format.name == "yuv420p10le"
        np.testing.assert_array_equal(plane(picture, 0), frame)
        assert (plane(picture, 1) == 512).all()


def test_hevc_starts_at_any_key_frame():
    frames = panning(9)
    packets = stream("hevc", frames, 4, forced={2})
    keys = [index for index, packet in enumerate(packets) if packet.key_frame]
    assert keys == [0, 2, 6]
    reused = create_decoder("hevc", FORMAT, b"")
    for start in reversed(keys):
        units = {header[0] >> 1 for header in re.findall(b"(?s)\0\0\1(.)", packets[start].data)}
        assert units >= {VPS, SPS, PPS}
        for decoder in (reused, create_decoder("hevc", FORMAT, packets[start].config)):
            for packet, frame in zip(packets[start:], frames[start:], strict=True):
                np.testing.assert_array_equal(decoded(decoder, packet.data, FORMAT), frame << 6)


@pytest.mark.parametrize("before", [0, 1])
def test_hevc_refuses_a_frame_whose_predecessor_is_missing(before):
    frames = panning(5)
    packets = stream("hevc", frames, 4)
    decoder = create_decoder("hevc", FORMAT, b"")
    for packet in packets[:before]:
        decoded(decoder, packet.data, FORMAT)
    for packet in packets[2:4]:
        with pytest.raises(CodecError, match="a frame that it needs is missing"):
            decoded(decoder, packet.data, FORMAT)
    np.testing.assert_array_equal(decoded(decoder, packets[4].data, FORMAT), frames[4] << 6)


def test_bayer_is_stored_as_a_quarter_for_each_colour():
    samples = np.tile(np.array([[1, 2], [3, 4]], np.uint16), (20, 20))[:39, :37]
    packet = create_encoder("ffv1", FrameFormat(37, 39, 12, "rggb")).encode(samples)
    context = av.CodecContext.create("ffv1", "r")
    context.width, context.height, context.extradata = 37, 39, packet.config
    (picture,) = context.decode(av.Packet(packet.data))
    quarters = np.repeat(np.repeat([[1, 2], [3, 4]], [20, 19], axis=0), [19, 18], axis=1)
    np.testing.assert_array_equal(plane(picture, 0), quarters)


@each_codec
def test_damage_never_gives_a_wrong_frame(name, capfd):
    (frame,) = panning(1)
    (packet,) = stream(name, [frame], 1)
    decoder = create_decoder(name, FORMAT, packet.config)
    rng = np.random.default_rng(0)
    size, refused = len(packet.data), 0
    for at in [*range(100), *rng.integers(size, size=150), *range(size - 70, size)]:
        flipped = bytearray(packet.data)
        flipped[at] ^= 1 << rng.integers(8)
        for damaged in (flipped, packet.data[:at], packet.data[:at] + bytes(size - at)):
            try:
                out = decoded(decoder, damaged, FORMAT)
            except CodecError:
                refused += 1
            else:  # some header bits do not bear on the samples
                assert (out == frame << 6).all(), at
    assert refused > 800
    np.testing.assert_array_equal(decoded(decoder, packet.data, FORMAT), frame << 6)
    assert capfd.readouterr() == ("", "")


def test_ffv1_cut_between_slices_is_refused():
    (packet,) = stream("ffv1", panning(1), 1)
    last_slice = int.from_bytes(packet.data[-8:-5], "big") + 8
    with pytest.raises(CodecError, match="cut short"):
        decoded(create_decoder("ffv1", FORMAT, packet.config), packet.data[:-last_slice], FORMAT)


def test_ffv1_with_a_damaged_configuration_is_refused():
    (packet,) = stream("ffv1", panning(1), 1)
    for config in (b"", packet.config[:-1], packet.config[:9] + b"?" + packet.config[10:]):
        with pytest.raises(CodecError, match="damaged"):
            decoded(create_decoder("ffv1", FORMAT, config), packet.data, FORMAT)


def test_large_ffv1_frames_take_more_slices():
    frame_format = FrameFormat(4096, 2048)
    picture = Picture.carrying("ffv1", frame_format)
    packet = create_encoder("ffv1", frame_format).encode(np.zeros(frame_format.shape, np.uint8))
    assert ffv1_slices(picture) == 9
    assert ffv1_is_whole(packet.data, picture)


@each_codec
def test_samples_beyond_the_declared_depth_are_not_cut_off(name):
    (packet,) = stream(name, [np.full(FORMAT.shape, 512, np.uint16)], 1)
    nine_bits = FrameFormat(100, 70, 9)
    with pytest.raises(CodecError, match="does not fit in 9 bits"):
        decoded(create_decoder(name, nine_bits, packet.config), packet.data, nine_bits)
