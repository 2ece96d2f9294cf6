"""Memory at an address, as other libraries take it with no copy."""

import ctypes
from typing import Any

import numpy as np

CPU, CUDA = 1, 2  # DLPack's kinds of device

_capsule_address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DevicePixels:
    """A frame in CUDA's memory, for `torch.from_dlpack` or `cupy.from_dlpack`.

    It is lent while this, or a tensor made from it, is referenced. Never write to it.

    Attributes:
        shape, dtype: As NumPy's.
    """

    def __init__(
        self,
        address: int,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        device: tuple[int, int],
        owner: object,
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._address, self._device, self._owner = address, device, owner

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._device

    def __dlpack__(self, *, copy: bool | None = None, **asked: object) -> object:
        """The frame is complete, so no stream need wait."""
        if copy or asked.get("dl_device") not in (None, self._device):
            raise BufferError("a lent frame is not copied; copy the tensor made from it")
        # NumPy builds the tensor and keeps us alive for it, and never reads what is at the address.
        capsule = np.asarray(_Address(self, self._address)).__dlpack__()
        # In a DLTensor, the device follows the pointer to the data.
        device_address = _capsule_address(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(device_address)[:] = list(self._device)
        return capsule

    def __array__(self, *_: object, **__: object) -> None:
        raise TypeError("this frame is on a GPU; use torch.from_dlpack or cupy.from_dlpack")


class _Address:
    def __init__(self, pixels: DevicePixels, address: int) -> None:
        self._pixels = pixels
        self.__array_interface__ = {
            "version": 3,
            "data": (address, False),
            "shape": pixels.shape,
            "typestr": pixels.dtype.str,
        }
