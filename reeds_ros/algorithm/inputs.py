"""Turns descriptors into a callback's arguments, and notices when loans end."""

import gc
import weakref
from collections.abc import Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rclpy.serialization import deserialize_message

from reeds_ros.algorithm.fields import ros_class
from reeds_ros.algorithm.loans import Cloud, Frame, Turn
from reeds_ros.algorithm.pools import Pools
from reeds_ros.algorithm.prompts import Prompt
from reeds_ros.geometry import Camera
from reeds_ros.gpu.borrowing import BorrowedGpuPool
from reeds_ros.lending.protocol import DESCRIPTOR, MAX_LOANS_PER_INPUT, RELEASE
from reeds_ros.sensors.point_fields import point_dtype
from reeds_ros.tasks import Delivery
from reeds_ros.tasks.roles import delivery_of

_FRAME = Delivery.FRAME  # looking up an enum's member is slow


class Input:
    """One role of one subscription, as the lender's CONNECT describes it."""

    def __init__(self, number: int, description: Mapping[str, Any], pools: Pools) -> None:
        self._loans: list[tuple[int, weakref.ref[object]]] = []
        self._number = number
        self._delivery = delivery_of(description["role"])
        self._pool = pools.get(description.get("pool", -1))
        self._wait = self._pool.wait if isinstance(self._pool, BorrowedGpuPool) else None
        self._camera = Camera(**description["camera"]) if "camera" in description else None
        if self._camera:
            self._encoding: str = description["encoding"]
            self._bit_depth: int = description["bit_depth"]
            self._shape = tuple(description["shape"])
            self._dtype = np.dtype(description["dtype"])
            self._vignette = cache(partial(_spread, description.get("vignette"), self._shape))
        if "type" in description:
            self._message_class = ros_class(description["type"])

    def unpack(self, body: bytes, start: int) -> tuple[object, int]:
        """The argument that the descriptor at `start` stands for, and where the next one starts."""
        if self._delivery is _FRAME:
            return self._frame(body, start), start + DESCRIPTOR.size
        slot, message_bytes, _, _, frame_count, _, _ = DESCRIPTOR.unpack_from(body, start)
        end = start + DESCRIPTOR.size + message_bytes
        message = deserialize_message(body[start + DESCRIPTOR.size : end], self._message_class)
        if self._delivery is Delivery.MESSAGE:
            return message, end
        if self._delivery is Delivery.PROMPT:
            starts = range(end, end + frame_count * DESCRIPTOR.size, DESCRIPTOR.size)
            return Prompt(message, [self._frame(body, each) for each in starts]), starts.stop
        if self._delivery is Delivery.TURN:
            rows = (len(message.azimuth_rad), message.samples_per_spoke)
            return Turn(self._borrow(slot, rows, np.dtype(np.uint8)), message), end
        shape = (message.height, message.width) if message.height != 1 else (message.width,)
        return Cloud(self._borrow(slot, shape, point_dtype(message)), message.header), end

    def _frame(self, body: bytes, start: int) -> Frame:
        slot, _, _, stamp_ns, _, exposure_s, gain_db = DESCRIPTOR.unpack_from(body, start)
        pixels, camera = self._borrow(slot, self._shape, self._dtype), self._camera
        assert camera is not None
        encoding, depth = self._encoding, self._bit_depth
        return Frame(pixels, encoding, depth, exposure_s, gain_db, stamp_ns, camera, self._vignette)

    def _borrow(self, slot: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:  # noqa: ANN401
        assert self._pool is not None
        root = self._pool.view(slot, shape, dtype)
        self._loans.append((slot, weakref.ref(root)))
        return root

    def collect_releases(self, releases: list[bytes]) -> None:
        """It first waits for the GPU, which may still be reading, and whose time is the step's."""
        if self._wait:
            self._wait()
        self._collect(releases)
        if len(self._loans) > MAX_LOANS_PER_INPUT:
            # Views kept only by garbage must not fail an instance; the lender counts the rest.
            gc.collect()
            self._collect(releases)

    def _collect(self, releases: list[bytes]) -> None:
        kept = []
        for loan in self._loans:
            if loan[1]() is None:
                releases.append(RELEASE.pack(self._number, loan[0]))
            else:
                kept.append(loan)
        self._loans = kept


def _spread(
    grid: Sequence[Sequence[float]] | None, shape: tuple[int, ...]
) -> NDArray[np.float32] | None:
    """Interpolates a grid whose corners are the centres of the picture's corner pixels."""
    if grid is None:
        return None
    shares = np.array(grid, np.float32)
    down, across = (
        (1 - np.abs(np.linspace(0, count - 1, side)[:, None] - np.arange(count))).clip(min=0)
        for count, side in zip(shares.shape, shape, strict=False)
    )
    spread = down.astype(np.float32) @ shares @ across.T.astype(np.float32)
    spread.flags.writeable = False
    return np.asarray(spread)
