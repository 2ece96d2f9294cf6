"""Shared memory that one process can write and the others can only read."""

import mmap
import os
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.errors import ReedsError
from reeds_ros.lending.descriptors import memfd, seal


def whole_pages(size_bytes: int) -> int:
    return -(-size_bytes // mmap.PAGESIZE) * mmap.PAGESIZE


class Slots(ABC):
    """Equal slots, each with a count of its holders. Not thread-safe.

    A slot takes memory only once it is written, and the last freed is the first reused, so a pool
    can have room for the worst case and cost only what is held at once.
    """

    def __init__(self, name: str, slot_bytes: int, slots: int) -> None:
        self.slot_bytes = slot_bytes
        self.slots = slots
        self._name = name
        self._holders = [0] * slots
        self._free = list(reversed(range(slots)))

    def take(self) -> int:
        """A slot that nobody holds, now held once."""
        if not self._free:
            raise ReedsError(f"all {self.slots} slots of the pool {self._name} are held")
        slot = self._free.pop()
        self._holders[slot] = 1
        return slot

    def hold(self, slot: int) -> None:
        self._holders[slot] += 1

    def release(self, slot: int) -> None:
        self._holders[slot] -= 1
        if not self._holders[slot]:
            self._free.append(slot)

    @abstractmethod
    def close(self) -> None: ...


class Pool(Slots):
    """In one sealed memfd."""

    def __init__(self, name: str, slot_bytes: int, slots: int) -> None:
        super().__init__(name, whole_pages(slot_bytes), slots)
        self.fd = memfd(f"reeds:{name}")
        try:
            os.ftruncate(self.fd, self.slot_bytes * slots)
            self.memory = mmap.mmap(self.fd, self.slot_bytes * slots)
            seal(self.fd)
        except OSError:
            os.close(self.fd)
            raise

    def close(self) -> None:
        """The memory goes when the last view of it, here or in a borrower, does."""
        os.close(self.fd)
        del self.memory


class BorrowedPool:
    """A borrower's read-only mapping of a pool. Takes over `fd`."""

    def __init__(self, fd: int, slot_bytes: int) -> None:
        self.slot_bytes = slot_bytes
        self.memory = mmap.mmap(fd, 0, access=mmap.ACCESS_READ)
        os.close(fd)

    def view(self, slot: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
        """NumPy makes it the base of all its views, so it lives exactly as long as they do."""
        return np.ndarray(shape, dtype, self.memory, slot * self.slot_bytes)

    def touch(self, slot: int, size_bytes: int) -> None:
        """Reads a byte of each page, so that no timed step pays for the page faults."""
        start = slot * self.slot_bytes
        self.memory[start : start + size_bytes : mmap.PAGESIZE]
