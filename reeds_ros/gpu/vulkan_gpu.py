"""This process's Vulkan device on each GPU."""

import threading

from reeds_ros.gpu.vulkan_library import (
    Adapter,
    find_adapter,
    instance,
    library,
    open_device,
)

_opened: dict[str, "VulkanGpu"] = {}
_opening = threading.Lock()


class VulkanGpu:
    """A Vulkan device with one queue, which computes.

    Attributes:
        instance, physical_device, device, queue: Handles of the `vulkan` package.
        queue_family: The index of the queue's family.
        name, uuid: The driver's name for the GPU, and its UUID in hexadecimal.
    """

    def __init__(self, adapter: Adapter) -> None:
        self.instance, self.physical_device = instance(), adapter.physical_device
        self.name, self.uuid = adapter.name, adapter.uuid
        self.device, self.queue_family = open_device(adapter)
        self.queue = library().vkGetDeviceQueue(self.device, self.queue_family, 0)


def vulkan_gpu(index: int = 0) -> VulkanGpu:
    """The GPU on which the device "vulkan:INDEX" gives frames. The strongest kind is 0.

    Raises:
        UsageError: The library, the driver or the GPU is missing.
    """
    return opened_gpu(index)


def opened_gpu(choice: int | str) -> VulkanGpu:
    """By its index or its UUID."""
    with _opening:
        adapter = find_adapter(choice)
        if adapter.uuid not in _opened:
            _opened[adapter.uuid] = VulkanGpu(adapter)
        return _opened[adapter.uuid]
