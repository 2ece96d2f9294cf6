"""NVDEC against software HEVC, and NVENC against x265, on simulated full-size frames."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import numpy as np
from figures import Figure

from reeds_ros.codec import FrameFormat, create_decoder, create_encoder
from reeds_ros.codec.interface import Bytes, Samples
from reeds_ros.errors import CodecError
from reeds_ros.gpu.nvdec import CHECKED_FRAMES, GpuDecoder, Nvdec
from reeds_ros.presets.pixels import Form, make_forms, route

CAMERA, FRAMES = FrameFormat(3208, 2200, 10), CHECKED_FRAMES + 7
FORMS = [Form((3208, 2200), "mono", 16)] + [
    Form(size, "mono", 8) for size in ((3208, 2200), (1920, 1080), (1280, 720))
]


def _median_ms(work: Callable[..., object], items: Sequence[object]) -> float:
    times_ms = []
    for item in items:
        began_s = time.perf_counter()
        work(item)
        times_ms.append(1e3 * (time.perf_counter() - began_s))
    return float(np.median(times_ms[CHECKED_FRAMES:]))


@cache
def _coded(seed: int) -> tuple[list[Samples], list[Bytes], float]:
    """Frames, x265's packets of them, and its time for one."""
    rng, ramp = np.random.default_rng(seed), np.linspace(100, 900, CAMERA.width).astype(np.uint16)
    frames = [ramp + rng.integers(0, 16, CAMERA.shape, np.uint16) for _ in range(FRAMES)]
    x265, packets = create_encoder("hevc", CAMERA, key_interval=FRAMES), []
    x265_ms = _median_ms(lambda samples: packets.append(x265.encode(samples).data), frames)
    return frames, packets, x265_ms


def decoding(seed: int) -> Iterator[Figure]:
    """Raises a ReedsError if NVDEC is absent, or changes a pixel."""
    card, (frames, packets, _) = Nvdec(0), _coded(seed)
    software, steps = create_decoder("hevc", CAMERA, b""), route(CAMERA, frozenset(FORMS))
    on_cpu = {form: np.empty(form.shape, form.dtype) for form, _ in steps}
    cpu_ms = _median_ms(lambda p: make_forms(steps, on_cpu, partial(software.decode, p)), packets)
    outs = {form: card.xp.empty(form.shape, form.dtype) for form in FORMS}
    gpu_ms = _median_ms(partial(GpuDecoder(CAMERA, card).decode, outs=outs), packets)
    if not np.array_equal(card.on_cpu(outs[FORMS[0]]), frames[-1] << 6):
        raise CodecError("NVDEC changed the last frame")
    yield Figure(f"HEVC to {len(FORMS)} forms: one core", cpu_ms, "ms")
    yield Figure(f"HEVC to {len(FORMS)} forms: NVDEC", gpu_ms, "ms")
    yield Figure("NVDEC against one core", cpu_ms / gpu_ms, "x")


def encoding(seed: int) -> Iterator[Figure]:
    """Raises a ReedsError if NVENC is absent, as it is from an H100, or changes a pixel."""
    nvenc, (frames, _, x265_ms) = create_encoder("hevc", CAMERA, nvenc=True), _coded(seed)
    yield Figure("NVENC against x265 on one core", x265_ms / _median_ms(nvenc.encode, frames), "x")
