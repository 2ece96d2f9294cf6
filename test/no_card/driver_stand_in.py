"""The calls of CUDA's driver that we make, on lavapipe's memory, which the CPU can read.

It holds them to the rules of CUDA's manual. It shows that our code runs, and nothing about a card.
"""

import ctypes
import threading
import traceback
from ctypes import c_int, c_size_t, c_void_p

from cuda.bindings import driver

from reeds_ros.gpu.vulkan_gpu import vulkan_gpu
from reeds_ros.gpu.vulkan_library import library
from reeds_ros.gpu.vulkan_memory import Allocation, ImportedBuffer

_CONTEXT, _FAILED = 0xC0DE, driver.CUresult.CUDA_ERROR_INVALID_VALUE
_functions, _imported, _mapped, _thread = {}, {}, {}, threading.local()

# What streams have been given. It is done only when somebody waits for it.
work = []


def address_of(name):
    return ctypes.cast(_functions.get(name), c_void_p).value or 0


def _offered(name, *kinds, needs_context=False):
    def offer(function):
        def call(*arguments):
            try:
                assert not needs_context or _contexts(), f"{name} needs a current context"
                function(*arguments)
            except Exception:  # noqa: BLE001
                traceback.print_exc()
                return _FAILED
            return 0

        _functions[name] = ctypes.CFUNCTYPE(c_int, *kinds)(call)

    return offer


def _contexts():
    return vars(_thread).setdefault("contexts", [])


def _put(at, value):
    ctypes.memmove(at, ctypes.byref(value), ctypes.sizeof(value))


_offered("cuInit", c_int)(lambda flags: None)
_offered("cuDeviceGetCount", c_void_p)(lambda out: _put(out, c_int(1)))
_offered("cuDeviceGet", c_void_p, c_int)(lambda out, index: _put(out, c_int([0][index])))
_offered("cuDevicePrimaryCtxRetain", c_void_p, c_int)(lambda out, _: _put(out, c_void_p(_CONTEXT)))
_offered("cuCtxPopCurrent", c_void_p)(lambda out: _put(out, c_void_p(_contexts().pop())))


@_offered("cuDeviceGetUuid", c_void_p, c_int)
def _(out, device):
    ctypes.memmove(out, bytes.fromhex(vulkan_gpu().uuid), 16)


@_offered("cuCtxPushCurrent", c_void_p)
def _(context):
    assert (context, len(_contexts()) < 3) == (_CONTEXT, True)
    _contexts().append(context)


@_offered("cuCtxSynchronize", needs_context=True)
def _():
    while work:
        work.pop()()


@_offered("cuImportExternalMemory", c_void_p, c_void_p, needs_context=True)
def _(out, description):
    wanted = driver.CUDA_EXTERNAL_MEMORY_HANDLE_DESC(_ptr=description)
    assert (wanted.type, wanted.flags) == (1, 0)  # an opaque descriptor, and not dedicated
    buffer = ImportedBuffer(vulkan_gpu(), wanted.size, Allocation(wanted.size, 0), wanted.handle.fd)
    _imported[id(buffer)] = buffer
    _put(out, c_void_p(id(buffer)))


@_offered("cuExternalMemoryGetMappedBuffer", c_void_p, c_void_p, c_void_p, needs_context=True)
def _(out, memory, description):
    wanted, buffer = driver.CUDA_EXTERNAL_MEMORY_BUFFER_DESC(_ptr=description), _imported[memory]
    assert (wanted.offset + wanted.size <= buffer.size_bytes, wanted.flags) == (True, 0)
    mapped = library().vkMapMemory(buffer.gpu.device, buffer.memory, wanted.offset, wanted.size, 0)
    address = ctypes.addressof(ctypes.c_char.from_buffer(mapped))
    _mapped[address] = memory, wanted.size
    _put(out, c_void_p(address))


@_offered("cuMemcpyDtoH", c_void_p, c_void_p, c_size_t, needs_context=True)
def _(target, source, size_bytes):
    assert any(0 <= source - at <= size - size_bytes for at, (_, size) in _mapped.items())
    ctypes.memmove(target, source, size_bytes)


@_offered("cuMemFree", c_void_p, needs_context=True)
def _(address):
    del _mapped[address]


@_offered("cuDestroyExternalMemory", c_void_p, needs_context=True)
def _(memory):
    assert all(memory != each for each, _ in _mapped.values()), "it is still mapped"
    del _imported[memory]
