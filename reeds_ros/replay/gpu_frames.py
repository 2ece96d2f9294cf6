"""Fills the slots of the forms that lie on a GPU: by an upload, a copy there, or NVDEC."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from reeds_ros.codec import FrameFormat
from reeds_ros.errors import CodecError, UsageError
from reeds_ros.gpu.array_forms import why_not
from reeds_ros.gpu.cuda_gpu import CudaMemory, cuda_gpu_of
from reeds_ros.gpu.dlpack import CUDA, DevicePixels
from reeds_ros.gpu.nvdec import GpuDecoder, Nvdec
from reeds_ros.gpu.pool import GpuPool
from reeds_ros.gpu.vulkan_memory import ExportedBuffer
from reeds_ros.lending.pool import Pool, Slots
from reeds_ros.log.frames import StoredFrame
from reeds_ros.presets.pixels import Form, Route, route

Placed = tuple[Slots, int]


def gpu_pool(name: str, form: Form, slots: int) -> GpuPool:
    assert form.gpu is not None
    # Shaders read whole words.
    return GpuPool(name, -(-form.size_bytes // 4) * 4, slots, form.gpu.uuid)


def fill_on_gpu(target: Placed, source: Placed) -> None:
    (pool, slot), (origin, origin_slot) = target, source
    assert isinstance(pool, GpuPool)
    if isinstance(origin, GpuPool):
        pool.duplicate(slot, origin, origin_slot)
    else:
        assert isinstance(origin, Pool)
        start = origin_slot * origin.slot_bytes
        pool.upload(slot, np.frombuffer(origin.memory, np.uint8, pool.slot_bytes, start))


class GpuDecoding:
    """One camera's frames through NVDEC, on each GPU that has takers. Raises UsageError."""

    def __init__(self, first: StoredFrame, forms: Collection[Form]) -> None:
        if first.codec != "hevc":
            raise UsageError(f"--nvdec decodes hevc, and {first.message.topic} is {first.codec}")
        self._source: FrameFormat = first.format
        self._has_cpu_takers = any(form.gpu is None for form in forms)
        direct = {form.first_on_gpu() for form in forms if form.gpu}
        for form in direct:
            if why := why_not(first.format, form):
                raise UsageError(f"--nvdec cannot give {form.name} of {first.message.topic}: {why}")
        self._least = min(direct, key=lambda form: form.size_bytes)
        self._decoders = {
            uuid: GpuDecoder(first.format, Nvdec(cuda_gpu_of(uuid).index))
            for uuid in {form.gpu.uuid for form in direct if form.gpu}
        }
        self._arrays: dict[ExportedBuffer, Any] = {}
        self.frames_decoded = 0

    def route(self, wanted: frozenset[Form]) -> Route:
        """A form on a GPU that is made from nothing is NVDEC's. A round always has a slot."""
        on_cpu = frozenset(form for form in wanted if form.gpu is None)
        steps = dict(route(self._source, on_cpu)) if self._has_cpu_takers else {}
        for form in (wanted - on_cpu) or {self._least}:
            steps[first := form.first_on_gpu()] = None
            steps |= {form: first} if form != first else {}
        return tuple(steps.items())

    def decode(self, stored: StoredFrame, slots: Mapping[Form, Placed]) -> None:
        """Each GPU needs every frame, whether or not it has a slot among these."""
        outs: dict[str, dict[Form, Any]] = defaultdict(dict)
        with ExitStack() as stack:
            for form, (pool, slot) in slots.items():
                assert isinstance(pool, GpuPool)
                array = self._array(stack.enter_context(pool.filling(slot)), form)
                outs[pool.gpu.uuid][form._replace(gpu=None)] = array
            try:
                for uuid, decoder in self._decoders.items():
                    decoder.decode(stored._fields.data.data, outs[uuid])
            except CodecError as error:
                raise stored.message.error(str(error)) from error
        self.frames_decoded += 1

    def _array(self, buffer: ExportedBuffer, form: Form) -> object:
        import cupy

        if buffer not in self._arrays:
            gpu = cuda_gpu_of(buffer.gpu.uuid)
            memory = CudaMemory(gpu, buffer.new_fd(), buffer.allocation.allocation_bytes)
            own = form.shape, np.dtype(form.dtype), (CUDA, gpu.index), memory
            with cupy.cuda.Device(gpu.index):
                self._arrays[buffer] = cupy.from_dlpack(DevicePixels(memory.address, *own))
        return self._arrays[buffer]
