"""The Vulkan loader, and the GPUs that it knows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from reeds_ros.errors import ReedsError, UsageError

_EXTENSION = "VK_KHR_external_memory_fd"
_KINDS_BY_RANK = (2, 1, 3, 0, 4)  # discrete, integrated, virtual, other, CPU


@dataclass(frozen=True)
class Adapter:
    uuid: str
    name: str
    physical_device: Any
    can_share: bool


@cache
def library() -> Any:  # noqa: ANN401
    try:
        import vulkan
    except ImportError:
        raise UsageError("frames on a GPU need reeds_ros with its extra [gpu]") from None
    except OSError:
        raise UsageError("frames on a GPU need the Vulkan loader: install libvulkan1") from None
    return vulkan


@contextmanager
def attempting(what: str) -> Iterator[Any]:
    """Yields the library, and turns its errors into ours."""
    vk = library()
    try:
        yield vk
    except (vk.VkError, vk.VkException) as error:
        raise ReedsError(f"Vulkan failed to {what}: {type(error).__name__}") from None


@cache
def instance() -> Any:  # noqa: ANN401
    vk = library()
    application = vk.VkApplicationInfo(apiVersion=vk.VK_MAKE_VERSION(1, 1, 0))
    try:
        return vk.vkCreateInstance(vk.VkInstanceCreateInfo(pApplicationInfo=application), None)
    except vk.VkErrorIncompatibleDriver:
        raise UsageError("no Vulkan 1.1 driver is installed, for any GPU") from None


@cache
def adapters() -> list[Adapter]:
    """The strongest kind first, and so a driver that runs on the CPU last."""
    ranked = []
    with attempting("list the GPUs") as vk:
        for physical_device in vk.vkEnumeratePhysicalDevices(instance()):
            ids = vk.VkPhysicalDeviceIDProperties()
            found = vk.VkPhysicalDeviceProperties2(pNext=ids)
            vk.vkGetPhysicalDeviceProperties2(physical_device, found)
            extensions = vk.vkEnumerateDeviceExtensionProperties(physical_device, None)
            adapter = Adapter(
                bytes(ids.deviceUUID).hex(),
                vk.ffi.string(found.properties.deviceName).decode(),
                physical_device,
                any(each.extensionName == _EXTENSION for each in extensions),
            )
            ranked.append((_KINDS_BY_RANK.index(found.properties.deviceType), adapter))
    return [adapter for _, adapter in sorted(ranked, key=lambda each: each[0])]


def find_adapter(choice: int | str) -> Adapter:
    """By its place among the `adapters`, or by its UUID. Raises UsageError."""
    found = (a for place, a in enumerate(adapters()) if choice in (place, a.uuid))
    if (adapter := next(found, None)) is None:
        names = ", ".join(each.name for each in adapters()) or "none"
        raise UsageError(
            f"Vulkan has no GPU {choice!r:.40}, perhaps for lack of its driver; it has {names}"
        )
    if not adapter.can_share:
        raise UsageError(f"{adapter.name} cannot share its memory: it lacks {_EXTENSION}")
    return adapter


def open_device(adapter: Adapter) -> tuple[Any, int]:
    """A device that can share memory, and the family of its one queue, which computes."""
    with attempting(f"open {adapter.name}") as vk:
        families = vk.vkGetPhysicalDeviceQueueFamilyProperties(adapter.physical_device)
        family = next(n for n, it in enumerate(families) if it.queueFlags & vk.VK_QUEUE_COMPUTE_BIT)
        queue = vk.VkDeviceQueueCreateInfo(queueFamilyIndex=family, pQueuePriorities=[1.0])
        wanted = vk.VkDeviceCreateInfo(
            pQueueCreateInfos=[queue], ppEnabledExtensionNames=[_EXTENSION]
        )
        return vk.vkCreateDevice(adapter.physical_device, wanted, None), family
