"""Buffers in a GPU's memory, which one process exports and others import."""

import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from reeds_ros.errors import ReedsError
from reeds_ros.gpu.vulkan_gpu import VulkanGpu
from reeds_ros.gpu.vulkan_library import attempting, library

OPAQUE_FD = 1  # VK_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD_BIT
_USAGE = 0x23  # a source and a target of copies, and a storage buffer
_DEVICE_LOCAL, _HOST_COHERENT = 0x1, 0x6


@dataclass(frozen=True)
class Allocation:
    """An importer must repeat these."""

    allocation_bytes: int
    memory_type: int


class Buffer:
    """It has an allocation to itself. Both go when it is no longer referenced."""

    def __init__(self, gpu: VulkanGpu, size_bytes: int, *, is_shared: bool) -> None:
        self.gpu, self.size_bytes = gpu, size_bytes
        self.memory: Any
        self.allocation: Allocation
        with attempting(f"make a buffer on {gpu.name}") as vk:
            shared = vk.VkExternalMemoryBufferCreateInfo(handleTypes=OPAQUE_FD)
            wanted = vk.VkBufferCreateInfo(
                pNext=shared if is_shared else None, size=size_bytes, usage=_USAGE
            )
            self.handle = vk.vkCreateBuffer(gpu.device, wanted, None)
        weakref.finalize(self, vk.vkDestroyBuffer, gpu.device, self.handle, None).atexit = False

    def _allocation(self, properties: int) -> Allocation:
        vk = library()
        needs = vk.vkGetBufferMemoryRequirements(self.gpu.device, self.handle)
        offered = vk.vkGetPhysicalDeviceMemoryProperties(self.gpu.physical_device)
        for kind in range(offered.memoryTypeCount):
            has_all = offered.memoryTypes[kind].propertyFlags & properties == properties
            if has_all and needs.memoryTypeBits >> kind & 1:
                return Allocation(needs.size, kind)
        raise ReedsError(f"{self.gpu.name} has no memory of the kind that a frame needs")

    def _bind(self, allocation: Allocation, how: object = None) -> None:
        device, size_bytes = self.gpu.device, allocation.allocation_bytes
        with attempting(f"get {size_bytes / 1e6:.1f} MB of {self.gpu.name}") as vk:
            wanted = vk.VkMemoryAllocateInfo(
                pNext=how, allocationSize=size_bytes, memoryTypeIndex=allocation.memory_type
            )
            self.memory, self.allocation = vk.vkAllocateMemory(device, wanted, None), allocation
            weakref.finalize(self, vk.vkFreeMemory, device, self.memory, None).atexit = False
            vk.vkBindBufferMemory(device, self.handle, self.memory, 0)


class ExportedBuffer(Buffer):
    def __init__(self, gpu: VulkanGpu, size_bytes: int) -> None:
        super().__init__(gpu, size_bytes, is_shared=True)
        how = library().VkExportMemoryAllocateInfo(handleTypes=OPAQUE_FD)
        self._bind(self._allocation(_DEVICE_LOCAL), how)

    def new_fd(self) -> int:
        """The caller closes it."""
        with attempting(f"export memory of {self.gpu.name}") as vk:
            export = vk.vkGetDeviceProcAddr(self.gpu.device, "vkGetMemoryFdKHR")
            wanted = vk.VkMemoryGetFdInfoKHR(memory=self.memory, handleType=OPAQUE_FD)
            return int(export(self.gpu.device, wanted))


class ImportedBuffer(Buffer):
    """Takes over `fd`."""

    def __init__(self, gpu: VulkanGpu, size_bytes: int, allocation: Allocation, fd: int) -> None:
        super().__init__(gpu, size_bytes, is_shared=True)
        self._bind(allocation, library().VkImportMemoryFdInfoKHR(handleType=OPAQUE_FD, fd=fd))


class StagingBuffer(Buffer):
    """The CPU reads and writes its `bytes`, which are valid while it is referenced."""

    def __init__(self, gpu: VulkanGpu, size_bytes: int) -> None:
        super().__init__(gpu, size_bytes, is_shared=False)
        self._bind(self._allocation(_HOST_COHERENT))
        with attempting(f"map memory of {gpu.name}") as vk:
            mapped = vk.vkMapMemory(gpu.device, self.memory, 0, size_bytes, 0)
        self.bytes = np.frombuffer(mapped, np.uint8)
