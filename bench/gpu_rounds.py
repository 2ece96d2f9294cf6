"""Lends full-size frames to processes in lock-step, on a GPU or in shared memory. It needs no ROS.

Run as a program, it is one borrower. Its first answers are checked against the frames, to the bit.
"""

import json
import math
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from figures import Figure
from numpy.typing import NDArray

from reeds_ros.gpu.borrowing import Shape, borrowed_gpu_pool, request_for
from reeds_ros.gpu.copier import copier_of
from reeds_ros.gpu.meter import uses
from reeds_ros.gpu.pool import GpuPool
from reeds_ros.gpu.vulkan_gpu import vulkan_gpu
from reeds_ros.gpu.vulkan_memory import ExportedBuffer
from reeds_ros.lending.channel import Channel, ClosedError, socket_pair
from reeds_ros.lending.pool import BorrowedPool, Pool
from reeds_ros.lending.protocol import Kind

# The package `vulkan` must come before this folder's vulkan.py.
sys.path.sort(key=lambda each: Path(each).resolve() == Path(__file__).resolve().parent)

SHAPES = {"mono8": (2200, 3208), "rgb8": (2200, 3208, 3)}
BORROWERS, SLOTS, ROUNDS = 8, 3, 60
_BYTE, _PATIENCE_S = np.dtype(np.uint8), 300

# Takes the pixels as lent, and whether to give their CRC.
Work = Callable[[Any, bool], int]


def _with_vulkan() -> Work:
    copier = copier_of(vulkan_gpu())
    own = ExportedBuffer(vulkan_gpu(), max(map(math.prod, SHAPES.values())))

    def work(pixels: Any, is_checked: bool) -> int:  # noqa: ANN401
        if is_own := isinstance(pixels, np.ndarray):
            copier.upload(pixels.reshape(-1), own)
        regions = [(0, math.prod(pixels.shape) if is_checked else 64)]
        return zlib.crc32(copier.read(own if is_own else pixels._imported, regions))

    return work


def _with_torch() -> Work:
    import torch

    def work(pixels: Any, is_checked: bool) -> int:  # noqa: ANN401
        is_own = isinstance(pixels, np.ndarray)
        tensor = torch.from_numpy(pixels).cuda() if is_own else torch.from_dlpack(pixels)
        if is_checked and not is_own:
            import cupy

            assert cupy.from_dlpack(pixels).data.ptr == tensor.data_ptr(), "it was copied"
        return zlib.crc32(tensor.cpu().numpy()) if is_checked else int(tensor.max())

    return work


def borrow(channel: Channel, api: str) -> None:
    work, pool = (_with_torch if api == "cuda" else _with_vulkan)(), None
    while True:
        request = channel.receive()
        fields, answer = json.loads(request.body), 0
        if request.kind == Kind.POOL:
            is_on_gpu = "gpu" in fields
            pool = borrowed_gpu_pool(fields) if is_on_gpu else BorrowedPool(*request.fds, **fields)
        elif request.kind == Kind.SLOT:
            pool.add_slot(fields, *request.fds)
        else:
            shape = tuple(fields["shape"])
            answer = work(pool.view(fields["slot"], shape, _BYTE), fields["is_checked"])
            if is_on_gpu:
                pool.wait()
        channel.send(Kind.DONE, str(answer).encode())


def _ask_all(
    channels: list[Channel],
    kind: Kind,
    fields: object,
    fd: int | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> set[int]:
    for channel in channels:
        channel.send(kind, json.dumps(fields).encode(), fd)
    meanwhile()
    return {int(channel.receive().body) for channel in channels}


def _round_ms(
    channels: list[Channel], frames: Pool, shape: Shape, on_gpu: GpuPool | None, api: str
) -> float:
    """The median. As in a replay, the lender uploads the next frame during a round."""

    def pixels_of(number: int) -> NDArray[np.uint8]:
        start = number % SLOTS * frames.slot_bytes
        return np.frombuffer(frames.memory, _BYTE, math.prod(shape), start)

    def fill(number: int) -> None:
        (pixels := pixels_of(number))[0] = number
        if on_gpu:
            on_gpu.upload(number % SLOTS, pixels)

    if on_gpu:
        _ask_all(channels, Kind.POOL, on_gpu.described() | {"api": api})
    else:
        _ask_all(channels, Kind.POOL, {"slot_bytes": frames.slot_bytes}, frames.fd)
    times_ms = []
    fill(0)
    for number in range(ROUNDS):
        slot, is_checked, began_s = number % SLOTS, number < 2 * SLOTS, time.perf_counter()
        for channel in channels if on_gpu and number < SLOTS else ():
            with on_gpu.exported(slot) as (fields, fd):
                _ask_all([channel], Kind.SLOT, fields, fd)
        step = {"slot": slot, "shape": shape, "is_checked": is_checked}
        fill_next = partial(fill, number + 1) if number + 1 < ROUNDS else lambda: None
        answers = _ask_all(channels, Kind.STEP, step, meanwhile=fill_next)
        times_ms.append(1e3 * (time.perf_counter() - began_s))
        is_right = not is_checked or answers == {zlib.crc32(pixels_of(number))}
        assert is_right, "a borrower saw other pixels"
    return float(np.median(times_ms[2 * SLOTS :]))


def _compared(
    channels: list[Channel], api: str, encoding: str, seed: int, at_least: float | None
) -> Iterator[Figure]:
    size_bytes = math.prod(shape := SHAPES[encoding])
    with (
        closing(GpuPool("frames", size_bytes, SLOTS, request_for(api)["gpu"])) as on_gpu,
        closing(Pool("frames", size_bytes, SLOTS)) as frames,
    ):
        frames.memory[:] = np.random.default_rng(seed).bytes(len(frames.memory))
        own_ms, lent_ms = (_round_ms(channels, frames, shape, it, api) for it in (None, on_gpu))
    assert not on_gpu.was_written_to
    title = f"{api} on {on_gpu.gpu.name.partition(' (')[0]}, {encoding}"
    uploads = on_gpu.uploads / ROUNDS
    yield Figure(f"{title}: uploads for {BORROWERS} borrowers", uploads, "a frame", at_most=1)
    yield Figure(f"{title}: a round, lent there", lent_ms, "ms")
    yield Figure(f"{title}: a round, each uploading", own_ms, "ms")
    yield Figure(f"{title}: speed of lending", own_ms / lent_ms, "x", at_least=at_least)


def figures(api: str, seed: int, at_least: float | None = None) -> Iterator[Figure]:
    """Raises UsageError where there is no such device."""
    request_for(api)
    channels, pids = [], []
    with ExitStack() as stack:
        for _ in range(BORROWERS):
            ours, theirs = socket_pair()
            words = [sys.executable, "-W", "ignore", __file__, api, str(theirs.fileno())]
            with theirs:
                pids.append(
                    stack.enter_context(subprocess.Popen(words, pass_fds=[theirs.fileno()])).pid
                )
            channels.append(stack.enter_context(closing(Channel(ours, _PATIENCE_S))))
        for encoding in SHAPES:
            yield from _compared(channels, api, encoding, seed, at_least)
        if used_bytes := sum(each.size_bytes for each in uses() if each.pid == pids[0]):
            yield Figure(f"{api}: a borrower's GPU memory", used_bytes / 1e6, "MB")


if __name__ == "__main__":
    try:
        borrow(Channel.from_fd(int(sys.argv[2]), _PATIENCE_S), sys.argv[1])
    except ClosedError:
        sys.exit()
