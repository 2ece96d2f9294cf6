"""A borrower's end of a pool in a GPU's memory, through Vulkan or through CUDA."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.gpu.copier import copier_of
from reeds_ros.gpu.cuda_gpu import CudaMemory, cuda_gpu, cuda_gpu_of
from reeds_ros.gpu.dlpack import CUDA, DevicePixels
from reeds_ros.gpu.vulkan_gpu import VulkanGpu, opened_gpu
from reeds_ros.gpu.vulkan_library import attempting
from reeds_ros.gpu.vulkan_memory import Allocation, ImportedBuffer

Fields = Mapping[str, Any]
Shape = tuple[int, ...]


class VulkanPixels:
    """A frame in a Vulkan buffer, lent while this is referenced. Never write to it.

    Attributes:
        gpu: The device that has the buffer.
        buffer: A `VkBuffer` of rows with no padding, as a storage buffer or the source of a copy.
            Acquire it from `VK_QUEUE_FAMILY_EXTERNAL`, and release it. It is padded to four bytes.
        shape, dtype: As NumPy's.
    """

    def __init__(self, imported: ImportedBuffer, shape: Shape, dtype: np.dtype[Any]) -> None:
        self.gpu: VulkanGpu = imported.gpu
        self.buffer, self.shape, self.dtype = imported.handle, shape, dtype
        self._imported = imported

    def __array__(self, *_: object, **__: object) -> None:
        raise TypeError("this frame is on a GPU, in the Vulkan buffer `pixels.buffer`")


class BorrowedGpuPool(ABC):
    """Made from the fields of POOL."""

    _API: ClassVar[str]

    def __init__(self, fields: Fields) -> None:
        self._size_bytes, self._regions = fields["slot_bytes"], fields["regions"]

    def add_slot(self, fields: Fields, fd: int) -> None:
        """Takes over `fd`, and checks that this process sees what the lender put there."""
        allocation = Allocation(fields["allocation_bytes"], fields["memory_type"])
        if self._import(fields["slot"], allocation, fd).hex() != fields["sample"]:
            raise ReedsError(
                f"through {self._API}, a frame in the GPU's memory is not what was lent: another "
                "algorithm has written to it, or this driver does not share memory as it should"
            )

    @abstractmethod
    def _import(self, slot: int, allocation: Allocation, fd: int) -> bytes:
        """Gives the slot's sample."""

    @abstractmethod
    def view(self, slot: int, shape: Shape, dtype: np.dtype[Any]) -> object: ...

    @abstractmethod
    def wait(self) -> None:
        """For all that this process has given the GPU to do."""


class _VulkanPool(BorrowedGpuPool):
    _API = "Vulkan"

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self._gpu, self._slots = opened_gpu(fields["gpu"]), dict[int, ImportedBuffer]()

    def _import(self, slot: int, allocation: Allocation, fd: int) -> bytes:
        self._slots[slot] = ImportedBuffer(self._gpu, self._size_bytes, allocation, fd)
        return copier_of(self._gpu).read(self._slots[slot], self._regions)

    def view(self, slot: int, shape: Shape, dtype: np.dtype[Any]) -> VulkanPixels:
        return VulkanPixels(self._slots[slot], shape, dtype)

    def wait(self) -> None:
        with attempting(f"finish the work on {self._gpu.name}") as vk:
            vk.vkDeviceWaitIdle(self._gpu.device)


class _CudaPool(BorrowedGpuPool):
    _API = "CUDA"

    def __init__(self, fields: Fields) -> None:
        super().__init__(fields)
        self._gpu, self._slots = cuda_gpu_of(fields["gpu"]), dict[int, CudaMemory]()

    def _import(self, slot: int, allocation: Allocation, fd: int) -> bytes:
        self._slots[slot] = CudaMemory(self._gpu, fd, allocation.allocation_bytes)
        return self._slots[slot].read(self._regions)

    def view(self, slot: int, shape: Shape, dtype: np.dtype[Any]) -> DevicePixels:
        memory = self._slots[slot]
        return DevicePixels(memory.address, shape, dtype, (CUDA, self._gpu.index), memory)

    def wait(self) -> None:
        self._gpu.wait()


def request_for(device: str) -> dict[str, str]:
    """What a subscription tells the lender of its device. Raises UsageError if that is missing."""
    if device == "cpu":
        return {}
    if not (named := re.fullmatch(r"(cuda|vulkan)(?::([0-9]{1,3}))?", device)):
        raise UsageError(f"a device is cpu, cuda, cuda:N, vulkan or vulkan:N, not {device!r:.60}")
    api, index = named[1], int(named[2] or 0)
    return {"api": api, "gpu": (cuda_gpu(index) if api == "cuda" else opened_gpu(index)).uuid}


def borrowed_gpu_pool(fields: Fields) -> BorrowedGpuPool:
    return (_CudaPool if fields["api"] == "cuda" else _VulkanPool)(fields)
