"""NVDEC against software HEVC, and NVENC against x265, on simulated full-size frames."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from figures import Figure

from reeds_ros.codec import FrameFormat, create_decoder, create_encoder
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


def figures(seed: int) -> Iterator[Figure]:
    """Raises a ReedsError if either is absent, or changes a pixel."""
    card, rng = Nvdec(0), np.random.default_rng(seed)
    ramp = np.linspace(100, 900, CAMERA.width).astype(np.uint16)
    frames = [ramp + rng.integers(0, 16, CAMERA.shape, np.uint16) for _ in range(FRAMES)]
    x265, packets = create_encoder("hevc", CAMERA, key_interval=FRAMES), []
    x265_ms = _median_ms(lambda samples: packets.append(x265.encode(samples).data), frames)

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

    nvenc_ms = _median_ms(create_encoder("hevc", CAMERA, nvenc=True).encode, frames)
    yield Figure("NVENC against x265 on one core", x265_ms / nvenc_ms, "x")
