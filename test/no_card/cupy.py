"""NumPy in CuPy's place. Importing it also puts a software decoder in NVDEC's."""

import ctypes
from contextlib import nullcontext
from types import SimpleNamespace

import av
import driver_stand_in
import numpy as np
from numpy import asarray, broadcast_to  # noqa: F401

from reeds_ros.gpu.dlpack import CPU, CUDA, _capsule_address


class _Array(np.ndarray):
    def get(self):
        return np.array(self)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.ctypes.data)


class _Device(nullcontext):
    def synchronize(self):
        pass


class _Stream:
    def __init__(self, non_blocking):
        pass

    @property
    def done(self):
        return not driver_stand_in.work

    def launch_host_func(self, function, argument):
        driver_stand_in.work.append(lambda: function(argument))


cuda = SimpleNamespace(Device=_Device, Stream=_Stream)


def empty(shape, dtype):
    return np.empty(shape, dtype).view(_Array)


def from_dlpack(pixels):
    capsule = pixels.__dlpack__(stream=1, max_version=(1, 0), copy=None)
    device = (ctypes.c_int32 * 2).from_address(_capsule_address(capsule, b"dltensor") + 8)
    assert tuple(device) == pixels.__dlpack_device__() == (CUDA, 0)
    device[0] = CPU
    # NumPy would not write to a tensor of this version, and CuPy does.
    held = np.from_dlpack(SimpleNamespace(__dlpack__=lambda **_: capsule))
    layout = held.__array_interface__ | {"data": (held.ctypes.data, False)}
    return np.asarray(SimpleNamespace(__array_interface__=layout, held=held)).view(_Array)


class _Nvdec:
    """Its luma is as in NV12 or P010: samples in the top bits, in rows that are padded."""

    def __init__(self):
        self._software = _codecs.create("hevc", "r")
        self._software.thread_count = 1

    def decode(self, packet):
        return list(map(self._surface, self._software.decode(packet)))

    def _surface(self, frame):
        bits = frame.format.components[0].bits
        dtype = np.dtype("u1" if bits == 8 else "u2")
        rows = np.frombuffer(frame.planes[0], dtype).reshape(frame.height, -1)
        rows = np.pad(rows << (-bits % 8), ((0, 0), (0, 256)), constant_values=255)
        plane = SimpleNamespace(buffer_ptr=rows.ctypes.data, line_size=rows.strides[0], rows=rows)
        size = {"width": frame.width, "height": frame.height}
        return SimpleNamespace(format=SimpleNamespace(name="cuda"), planes=[plane], **size)


def _create(name, mode, hardware=None):
    return _Nvdec() if hardware else _codecs.create(name, mode)


_codecs, av.CodecContext = av.CodecContext, SimpleNamespace(create=_create)
