"""Descriptors of memory and of processes. Conda's Python is built without these calls."""

import ctypes
import fcntl
import os

_LIBC = ctypes.CDLL(None, use_errno=True)
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434  # on every architecture
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 0x1, 0x2
_F_ADD_SEALS = 1033
_SEAL, _SHRINK, _GROW, _FUTURE_WRITE = 0x1, 0x2, 0x4, 0x10


def memfd(name: str) -> int:
    return _checked(_LIBC.memfd_create(name.encode()[:200], _MFD_CLOEXEC | _MFD_ALLOW_SEALING))


def seal(fd: int) -> None:
    """It leaves the present mappings writable, and no later one."""
    fcntl.fcntl(fd, _F_ADD_SEALS, _SEAL | _SHRINK | _GROW | _FUTURE_WRITE)


def pidfd(pid: int) -> int:
    return _checked(_LIBC.syscall(_PIDFD_OPEN, pid, 0))


def send_signal(fd: int, number: int) -> None:
    _checked(_LIBC.syscall(_PIDFD_SEND_SIGNAL, fd, int(number), None, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))
    return result
