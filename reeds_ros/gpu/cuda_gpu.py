"""One NVIDIA GPU through CUDA's driver, which maps the memory that Vulkan exports."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.gpu.copier import Regions


@cache
def _driver() -> Any:  # noqa: ANN401
    try:
        from cuda.bindings import driver

        (result,) = driver.cuInit(0)
    except ImportError:
        raise UsageError("CUDA needs reeds_ros with its extra [cuda]") from None
    except RuntimeError:
        raise UsageError("CUDA needs NVIDIA's driver; libcuda.so.1 is missing") from None
    if result:
        raise UsageError(f"CUDA has no GPU to use here: {result.name}")
    return driver


def _call(name: str, *arguments: object) -> Any:  # noqa: ANN401
    result, *values = getattr(_driver(), name)(*arguments)
    if result:
        raise ReedsError(f"CUDA's {name} failed: {result.name}")
    return values[0] if values else None


def count_gpus() -> int:
    """Raises UsageError if there are none."""
    return int(_call("cuDeviceGetCount"))


def _uuid(index: int) -> str:
    return bytes(_call("cuDeviceGetUuid", _call("cuDeviceGet", index)).bytes).hex()


class CudaGpu:
    """It works in the GPU's primary context, as PyTorch and CuPy do."""

    def __init__(self, index: int) -> None:
        if index >= (count := count_gpus()):
            raise UsageError(f"CUDA has no GPU {index}; it has {count}")
        self.index, device = index, _call("cuDeviceGet", index)
        self.uuid = _uuid(index)
        self._context = _call("cuDevicePrimaryCtxRetain", device)

    @contextmanager
    def current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def wait(self) -> None:
        """For the work of all its streams."""
        with self.current():
            _call("cuCtxSynchronize")


cuda_gpu = cache(CudaGpu)


def cuda_gpu_of(uuid: str) -> CudaGpu:
    for index in range(count_gpus()):
        if _uuid(index) == uuid:
            return cuda_gpu(index)
    raise UsageError(f"CUDA has no GPU with the UUID {uuid}")


class CudaMemory:
    """Takes over `fd`. It is mapped at `address` while this is referenced."""

    def __init__(self, gpu: CudaGpu, fd: int, allocation_bytes: int) -> None:
        driver, self._gpu = _driver(), gpu
        handle = driver.CUDA_EXTERNAL_MEMORY_HANDLE_DESC()
        handle.type = driver.CUexternalMemoryHandleType.CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD
        handle.handle.fd, handle.size = fd, allocation_bytes
        whole = driver.CUDA_EXTERNAL_MEMORY_BUFFER_DESC()
        whole.size = allocation_bytes
        with gpu.current():
            memory = _call("cuImportExternalMemory", handle)
            self.address = int(_call("cuExternalMemoryGetMappedBuffer", memory, whole))
        weakref.finalize(self, _unmap, gpu, memory, self.address).atexit = False

    def read(self, regions: Regions) -> bytes:
        parts = [np.empty(length, np.uint8) for _, length in regions]
        with self._gpu.current():
            for part, (offset, length) in zip(parts, regions, strict=True):
                _call("cuMemcpyDtoH", part.ctypes.data, self.address + offset, length)
        return b"".join(part.tobytes() for part in parts)


def _unmap(gpu: CudaGpu, memory: object, address: int) -> None:
    with gpu.current():
        _call("cuMemFree", address)
        _call("cuDestroyExternalMemory", memory)
