"""Copies to, from and within a GPU's shared memory. Each has ended when its call returns."""

import threading
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reeds_ros.gpu.vulkan_gpu import VulkanGpu
from reeds_ros.gpu.vulkan_library import attempting, library
from reeds_ros.gpu.vulkan_memory import Buffer, StagingBuffer

# Offsets and lengths, in bytes.
Regions = Sequence[tuple[int, int]]

_PATIENCE_NS = 60 * 10**9
_EXTERNAL, _IGNORED = 2**32 - 2, 2**32 - 1  # queue families
_ALL_COMMANDS, _HOST = 0x10000, 0x4000  # stages
_ANY_ACCESS = 0x18000


class Copier:
    """Several threads may use it. Between its copies, a shared buffer belongs to no queue."""

    def __init__(self, gpu: VulkanGpu) -> None:
        self._gpu, self._lock = gpu, threading.Lock()
        self._staging: StagingBuffer | None = None
        with attempting(f"prepare {gpu.name}") as vk:
            wanted = vk.VkCommandPoolCreateInfo(
                flags=vk.VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                queueFamilyIndex=gpu.queue_family,
            )
            pool = vk.vkCreateCommandPool(gpu.device, wanted, None)
            one = vk.VkCommandBufferAllocateInfo(commandPool=pool, commandBufferCount=1)
            self._commands = vk.vkAllocateCommandBuffers(gpu.device, one)
            self._fence = vk.vkCreateFence(gpu.device, vk.VkFenceCreateInfo(), None)

    def upload(self, data: NDArray[np.uint8], target: Buffer) -> None:
        with self._lock:
            (staging := self._staged(len(data))).bytes[: len(data)] = data
            self._copy(staging, target, [(0, len(data))])

    def duplicate(self, source: Buffer, target: Buffer) -> None:
        with self._lock:
            self._copy(source, target, [(0, source.size_bytes)])

    def read(self, source: Buffer, regions: Regions) -> bytes:
        size_bytes = sum(length for _, length in regions)
        with self._lock:
            self._copy(source, staging := self._staged(size_bytes), regions)
            return staging.bytes[:size_bytes].tobytes()

    def _staged(self, size_bytes: int) -> StagingBuffer:
        if self._staging is None or self._staging.size_bytes < size_bytes:
            self._staging = StagingBuffer(self._gpu, size_bytes)
        return self._staging

    def _copy(self, source: Buffer, target: Buffer, regions: Regions) -> None:
        """The regions follow each other in the target."""
        gpu, commands = self._gpu, self._commands[0]
        shared = [each for each in (source, target) if each is not self._staging]
        starts = accumulate((length for _, length in regions), initial=0)
        with attempting(f"copy a frame on {gpu.name}") as vk:
            copies = [
                vk.VkBufferCopy(srcOffset=offset, dstOffset=start, size=length)
                for (offset, length), start in zip(regions, starts, strict=False)
            ]
            vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo())
            _hand_over(commands, shared, _EXTERNAL, gpu.queue_family)
            vk.vkCmdCopyBuffer(commands, source.handle, target.handle, len(copies), copies)
            _hand_over(commands, shared, gpu.queue_family, _EXTERNAL)
            if target is self._staging:
                _hand_over(commands, [target], _IGNORED, _IGNORED, _HOST)
            vk.vkEndCommandBuffer(commands)
            vk.vkResetFences(gpu.device, 1, [self._fence])
            vk.vkQueueSubmit(gpu.queue, 1, vk.VkSubmitInfo(pCommandBuffers=[commands]), self._fence)
            vk.vkWaitForFences(gpu.device, 1, [self._fence], vk.VK_TRUE, _PATIENCE_NS)


_making = threading.Lock()
_copiers = cache(Copier)


def copier_of(gpu: VulkanGpu) -> Copier:
    """The only one, since a queue is for one thread at a time."""
    with _making:
        return _copiers(gpu)


def _hand_over(
    commands: Any,  # noqa: ANN401
    buffers: Sequence[Buffer],
    giver: int,
    taker: int,
    stage: int = _ALL_COMMANDS,
) -> None:
    vk = library()
    barriers = [
        vk.VkBufferMemoryBarrier(
            srcAccessMask=_ANY_ACCESS,
            dstAccessMask=_ANY_ACCESS,
            srcQueueFamilyIndex=giver,
            dstQueueFamilyIndex=taker,
            buffer=each.handle,
            size=each.size_bytes,
        )
        for each in buffers
    ]
    vk.vkCmdPipelineBarrier(
        commands, _ALL_COMMANDS, stage, 0, 0, None, len(barriers), barriers, 0, None
    )
