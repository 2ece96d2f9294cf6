"""A lender's pool in a GPU's memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.gpu.copier import Regions, copier_of
from reeds_ros.gpu.vulkan_gpu import opened_gpu
from reeds_ros.gpu.vulkan_memory import ExportedBuffer
from reeds_ros.lending.pool import Slots

SAMPLES, SAMPLE_BYTES = 32, 64


def sampled_regions(size_bytes: int) -> Regions:
    """Spread over a frame, and by the golden ratio, so that they are in no one column."""
    length = min(SAMPLE_BYTES, size_bytes)
    shares = np.sort(np.arange(SAMPLES) * 0.6180339887 % 1)
    return [(int(share * (size_bytes - length)), length) for share in shares]


class GpuPool(Slots):
    """Each slot is an allocation of its own, made when it is first filled.

    It cannot be sealed. So a sample of each frame is kept, and if that has changed by the time
    that the slot is filled again or the pool is closed, the pool `was_written_to`.
    """

    def __init__(self, name: str, frame_bytes: int, slots: int, uuid: str) -> None:
        super().__init__(name, frame_bytes, slots)
        self.gpu = opened_gpu(uuid)
        self.uploads = 0
        self.was_written_to = False
        self._copier, self._regions = copier_of(self.gpu), sampled_regions(frame_bytes)
        self._buffers: dict[int, ExportedBuffer] = {}
        self._samples: dict[int, bytes] = {}

    def upload(self, slot: int, pixels: NDArray[Any]) -> None:
        data = pixels.reshape(-1).view(np.uint8)
        self._copier.upload(data, self._emptied(slot))
        self._samples[slot] = b"".join(data[at : at + size].data for at, size in self._regions)
        self.uploads += 1

    def duplicate(self, slot: int, source: "GpuPool", source_slot: int) -> None:
        """Within the GPU."""
        self._copier.duplicate(source._buffers[source_slot], self._emptied(slot))
        self._samples[slot] = source._samples[source_slot]

    @contextmanager
    def filling(self, slot: int) -> Iterator[ExportedBuffer]:
        """For work on the GPU, which must have ended when the block does."""
        yield (buffer := self._emptied(slot))
        self._samples[slot] = self._copier.read(buffer, self._regions)

    def described(self) -> dict[str, object]:
        return {"slot_bytes": self.slot_bytes, "gpu": self.gpu.uuid, "regions": self._regions}

    @contextmanager
    def exported(self, slot: int) -> Iterator[tuple[dict[str, object], int]]:
        """The fields of SLOT but for the pool's number, and a descriptor. The slot is filled."""
        buffer = self._buffers[slot]
        fields = {"slot": slot, **asdict(buffer.allocation), "sample": self._samples[slot].hex()}
        fd = buffer.new_fd()
        try:
            yield fields, fd
        finally:
            os.close(fd)

    def close(self) -> None:
        """The memory goes when its last borrower does too."""
        for slot in list(self._samples):
            self._emptied(slot)
        self._buffers.clear()

    def _emptied(self, slot: int) -> ExportedBuffer:
        if slot not in self._buffers:
            self._buffers[slot] = ExportedBuffer(self.gpu, self.slot_bytes)
        sample = self._samples.pop(slot, None)
        if sample and sample != self._copier.read(self._buffers[slot], self._regions):
            self.was_written_to = True
        return self._buffers[slot]
