"""One message on offer. It is decoded when the first borrower is ready for it, or never."""

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from reeds_ros.lending.pool import Pool, Slots
from reeds_ros.lending.protocol import DESCRIPTOR, MAX_LIVE_LOANS
from reeds_ros.log import StoredFrame
from reeds_ros.log.arrays import StoredArray
from reeds_ros.presets.pixels import Form, Pixels, Route, convert
from reeds_ros.replay.array_feed import array_item
from reeds_ros.replay.camera_feed import frame_item, slot_pixels
from reeds_ros.replay.gpu_frames import fill_on_gpu, gpu_pool

MAX_BORROWERS = 128  # of one stream
# Besides its loans, a borrower has the one too many, and an offer that others have had made.
_SLOTS = MAX_BORROWERS * (MAX_LIVE_LOANS + 2) + 2


def open_pool(name: str, slot_bytes: int) -> Pool:
    """A pool that lasts while it is referenced."""
    pool = Pool(name, slot_bytes, _SLOTS)
    weakref.finalize(pool, os.close, pool.fd)
    return pool


def open_frame_pool(topic: str, form: Form) -> Slots:
    name = f"{topic} {form.name}"
    return gpu_pool(name, form, _SLOTS) if form.gpu else open_pool(name, form.size_bytes)


class Slot:
    """Goes back to its pool when no longer referenced. With one holder, a pool needs no lock."""

    def __init__(self, pool: Slots) -> None:
        self.pool = pool
        self.number = pool.take()
        weakref.finalize(self, pool.release, self.number)


class Offer(Protocol):
    def lend(self, form: Form | None) -> tuple[bytes, list[Slot]]:
        """Its descriptor, and the slots that hold its data. Raises DataError."""


class MessageOffer:
    def __init__(self, data: bytes, stamp_ns: int) -> None:
        self._descriptor = DESCRIPTOR.pack(0, len(data), 0, stamp_ns, 0, 0, 0) + data

    def lend(self, form: Form | None) -> tuple[bytes, list[Slot]]:
        return self._descriptor, []


class ArrayOffer:
    def __init__(self, array: StoredArray, pool: Pool) -> None:
        self._array, self._pool = array, pool
        self._slot: Slot | None = None
        self._making = threading.Lock()

    def lend(self, form: Form | None) -> tuple[bytes, list[Slot]]:
        slot = self._made()
        return array_item(self._array, slot.number).descriptor, [slot]

    def message(self) -> Any:  # noqa: ANN401
        """The whole PointCloud2 or RadarScan. It is valid while this offer is referenced."""
        return self._array.message(self._data(self._made()))

    def _made(self) -> Slot:
        with self._making:
            if self._slot is None:
                self._array.fill(self._data(slot := Slot(self._pool)))
                self._slot = slot
            return self._slot

    def _data(self, slot: Slot) -> NDArray[np.uint8]:
        pool = self._pool
        return np.ndarray(
            self._array.size_bytes, np.uint8, pool.memory, slot.number * pool.slot_bytes
        )


class FrameOffer:
    """It can be had in the forms of `steps`, each of which has a pool."""

    def __init__(
        self,
        stored: StoredFrame,
        steps: Route,
        pools: Mapping[Form, Slots],
        decode: Callable[[StoredFrame, Pixels], None],
    ) -> None:
        self.stored = stored
        self._origins, self._pools, self._decode = dict(steps), pools, decode
        self._slots: dict[Form, Slot] = {}
        self._making = threading.RLock()

    def lend(self, form: Form | None) -> tuple[bytes, list[Slot]]:
        assert form is not None
        with self._making:
            self.pixels(on_cpu := form._replace(gpu=None))
            if form not in self._slots:
                slot, origin = Slot(self._pools[form]), self._slots[on_cpu]
                fill_on_gpu((slot.pool, slot.number), (origin.pool, origin.number))
                self._slots[form] = slot
            slot = self._slots[form]
        return frame_item(self.stored, form, slot.number).descriptor, [slot]

    def pixels(self, form: Form) -> Pixels:
        """They are valid while this offer is referenced."""
        with self._making:
            slot = self._slots.get(form) or Slot(self._pools[form])
            pixels = slot_pixels(slot.pool, slot.number, form)
            if form not in self._slots:
                if origin := self._origins[form]:
                    convert(origin, self.pixels(origin), form, pixels)
                else:
                    self._decode(self.stored, pixels)
                self._slots[form] = slot
            return pixels
