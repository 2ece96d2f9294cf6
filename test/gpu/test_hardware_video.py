"""All of NVDEC's and NVENC's paths but the card: software codecs and NumPy stand in its place."""

from contextlib import nullcontext

import av
import numpy as np
import pytest

from reeds_ros.codec import FrameFormat, create_decoder, create_encoder, nvenc
from reeds_ros.drivers import oryx_checks
from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.driver import Context
from reeds_ros.drivers.oryx import Oryx
from reeds_ros.drivers.oryx_settings import OryxSettings
from reeds_ros.drivers.sink import Clock
from reeds_ros.errors import CodecError
from reeds_ros.gpu.array_forms import why_not
from reeds_ros.gpu.nvdec import GpuDecoder
from reeds_ros.log import open_run
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.transcode import transcode
from reeds_ros.presets.pixels import Form, make_forms, route
from reeds_ros.sensors import packed10

SOURCES = [
    FrameFormat(100, 66, 10),
    FrameFormat(97, 65, 9),
    FrameFormat(100, 66, 8),
    FrameFormat(100, 66, 10, "rggb"),
    FrameFormat(99, 67, 8, "gbrg"),
]


def noise(source, seed=0):
    dtype = np.uint8 if source.bit_depth == 8 else np.uint16
    return np.random.default_rng(seed).integers(0, 1 << source.bit_depth, source.shape, dtype)


class NoCard:
    xp, current, wait, on_cpu = np, nullcontext, staticmethod(lambda: None), np.asarray

    def __init__(self, off_by=0):
        self.context, self.off_by = av.CodecContext.create("hevc", "r"), off_by

    def luma(self, frame, dtype):
        rows = np.frombuffer(frame.planes[0], dtype).reshape(frame.height, -1)
        return (rows << (6 if dtype.itemsize == 2 else 0)) ^ self.off_by


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_full_size_is_the_cpu_s_to_the_bit_and_scaled_within_a_level(source):
    full_size = source.width, source.height
    forms = {Form(full_size, source.layout, bits) for bits in (8, 16)} | {
        form
        for size in (full_size, (64, 36), (21, 20))
        for layout in ("mono", "rgb", "bgr")
        for bits in (8, 16)
        if not why_not(source, form := Form(size, layout, bits))
    }
    encoder = create_encoder("hevc", source, key_interval=9)
    decoder, software = GpuDecoder(source, NoCard()), create_decoder("hevc", source, b"")
    steps = route(source, frozenset(forms))
    for seed in range(5):
        data = encoder.encode(noise(source, seed)).data
        outs, expected = ({f: np.zeros(f.shape, f.dtype) for f, _ in steps} for _ in range(2))
        decoder.decode(data, outs if seed else {})
        make_forms(steps, expected, lambda out, data=data: software.decode(data, out))
        for form in forms if seed else ():
            levels = np.abs(outs[form].astype(int) - expected[form]).max()
            assert levels <= (form.size != full_size), form.name


def test_a_decoder_that_changes_pixels_is_found_on_its_first_frame():
    source, form = SOURCES[0], Form((100, 66), "mono", 16)
    data, outs = create_encoder("hevc", source).encode(noise(source)).data, {form: noise(source)}
    with pytest.raises(CodecError, match="100x66 mono16 is up to 64 levels from the CPU's"):
        GpuDecoder(source, NoCard(off_by=64)).decode(data, outs)
    with pytest.raises(CodecError, match="cut short"):
        GpuDecoder(source, NoCard()).decode(data[:-99], outs)


@pytest.fixture
def x265(monkeypatch):
    """FFmpeg turns our NV12 or P010 into x265's planes."""

    def stand_in(bit_depth=10, mode="lossless=1"):
        parameters = f"{mode}:repeat-headers=1:open-gop=0:log-level=none:pools=none"
        options = {"preset": "ultrafast", "tune": "zerolatency", "forced-idr": "1"}
        planes = "yuv420p" if bit_depth == 8 else "yuv420p10le"
        library = "libx265", planes, options | {"x265-params": parameters}
        monkeypatch.setattr(nvenc, "_library", lambda gpu: library)

    return stand_in


@pytest.mark.parametrize("source", SOURCES, ids=str)
def test_each_packet_is_read_alone_as_hevc_and_damage_is_found(x265, source):
    x265(source.bit_depth)
    encoder, out = create_encoder("hevc", source, nvenc=True), np.empty(source.shape, np.uint16)
    for seed in range(3):
        data = encoder.encode(samples := noise(source, seed)).data
        create_decoder("hevc", source, b"").decode(data, out)
        np.testing.assert_array_equal(out >> (16 - source.bit_depth), samples)
    for place in (len(data) // 2, len(data) - 2):
        damaged = bytearray(data)
        damaged[place] ^= 4
        with pytest.raises(CodecError):
            create_decoder("hevc", source, b"").decode(damaged, out)


def test_an_encoder_that_is_almost_lossless_is_refused(x265):
    x265(mode="qp=0")
    with pytest.raises(CodecError, match="a trial frame came back changed"):
        create_encoder("hevc", SOURCES[0], nvenc=True)


def test_a_missing_card_is_named_and_nothing_else_codes():
    with pytest.raises(CodecError, match=r"GPU 99 cannot code 100x66 .* needs NVIDIA's driver"):
        nvenc.NvencEncoder(SOURCES[0], 99).encode(noise(SOURCES[0]))
    with pytest.raises(CodecError, match="NVENC writes hevc, not ffv1"):
        create_encoder("ffv1", SOURCES[0], nvenc=True)


def test_a_camera_records_with_it_and_a_run_is_transcoded_with_it(x265, tmp_path):
    x265()
    settings = OryxSettings(driver="oryx", address="127.0.0.1", width=100, height=66, nvenc_gpu=0)
    frames = [noise(settings.frame_format, seed) for seed in range(3)]
    with BagWriter(tmp_path / "bag") as bag:
        camera = Oryx("bow", settings, BagSink("bow", lambda: bag), Context(Clock))
        for index, samples in enumerate(frames):
            camera.feed(bytes(packed10.pack(samples)), 10**18 + index)
    with open_run(tmp_path / "bag") as run:
        assert transcode(run, tmp_path / "copy", "hevc", nvenc=True) == len(frames)
    for name in ("bag", "copy"):
        with open_run(tmp_path / name) as run:
            assert all(b"reeds_ros:crc32:" in bytes(m.data) for m in run.messages(["/bow/image"]))
            read = [pixels >> 6 for _, pixels in run.frames("/bow/image")]
        np.testing.assert_array_equal(read, frames)


@pytest.mark.parametrize(("coded_hz", "fails"), [(100, True), (120, False)])
def test_the_doctor_fails_a_card_with_too_little_to_spare(x265, monkeypatch, coded_hz, fails):
    x265()
    settings = OryxSettings(driver="oryx", address="127.0.0.1", width=100, height=66, nvenc_gpu=0)
    encoder = nvenc.NvencEncoder(settings.frame_format)
    ticks_s = iter(np.arange(1000) / coded_hz)
    monkeypatch.setattr(nvenc, "perf_counter", lambda: next(ticks_s))
    check = oryx_checks.nvenc_check(settings, encoder)
    assert (check.finding.startswith("bit-exact"), bool(check.fix)) == (True, fails)
