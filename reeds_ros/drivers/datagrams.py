"""Receives UDP in batches, with the kernel's time of arrival."""

import ctypes
import errno
import os
import socket

import numpy as np

from reeds_ros.drivers.driver import Check

# Linux's, which the socket module lacks.
_SO_RCVBUFFORCE = 33
_SO_TIMESTAMPNS = 35
_IP_MULTICAST_ALL = 49

_BATCH_BYTES = 1 << 20
_MAX_BATCH = 512
_MAX_BATCHES = 64  # of one read, which must end even in a flood


class _Message(ctypes.Structure):
    """struct msghdr"""

    _fields_ = (
        ("name", ctypes.c_size_t),
        ("name_bytes", ctypes.c_uint),
        ("vectors", ctypes.c_size_t),
        ("vector_count", ctypes.c_size_t),
        ("control", ctypes.c_size_t),
        ("control_bytes", ctypes.c_size_t),
        ("flags", ctypes.c_int),
    )


class _Received(ctypes.Structure):
    """struct mmsghdr"""

    _fields_ = (("message", _Message), ("bytes", ctypes.c_uint))


_SENDER = np.dtype([("family_and_port", "u4"), ("address", ">u4"), ("zero", "u8")])
_STAMP = np.dtype([("header", f"V{socket.CMSG_LEN(0)}"), ("s", "l"), ("ns", "l")])


# The bytes, their time of arrival, and the sender's IPv4 address as a number.
Datagram = tuple[bytes, int, int]


class Receiver:
    """A bound socket. With `interface`, `address` is a group that is joined there, and only there.

    A datagram over `max_bytes` is cut to one byte more, so that it fails any check of its length.
    `buffer_bytes` is what the kernel granted of the size asked for.
    """

    def __init__(
        self,
        address: tuple[str, int],
        max_bytes: int,
        buffer_bytes: int,
        interface: str | None = None,
    ) -> None:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            self.buffer_bytes = _enlarge_buffer(self._socket, buffer_bytes)
            if interface:
                self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                self._socket.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
                membership = socket.inet_aton(address[0]) + socket.inet_aton(interface)
                self._socket.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            self._socket.bind(address)
        except OSError:
            self._socket.close()
            raise
        self._slot_bytes = max_bytes + 1
        self._batch_size = count = min(_BATCH_BYTES // self._slot_bytes, _MAX_BATCH)
        self._slots = np.empty((count, self._slot_bytes), np.uint8)
        self._senders, self._stamps = np.zeros(count, _SENDER), np.zeros(count, _STAMP)
        self._vectors = np.full((count, 2), self._slot_bytes, np.uintp)
        self._vectors[:, 0] = _row_addresses(self._slots)
        self._received = np.zeros(count, np.dtype(_Received))
        message = self._received["message"]
        message["name"], message["name_bytes"] = _row_addresses(self._senders), _SENDER.itemsize
        message["vectors"], message["vector_count"] = _row_addresses(self._vectors), 1
        message["control"], message["control_bytes"] = _row_addresses(self._stamps), _STAMP.itemsize
        # Python has no recvmmsg. A call a datagram would also give up the GIL each time, and then
        # wait milliseconds for any busy thread to hand it back.
        self._recvmmsg = ctypes.CDLL(None, use_errno=True).recvmmsg

    def fileno(self) -> int:
        return self._socket.fileno()

    def read(self) -> list[Datagram]:
        """What has come. Never waits."""
        datagrams: list[Datagram] = []
        for _ in range(_MAX_BATCHES):
            datagrams += (batch := self._read_batch())
            if len(batch) < self._batch_size:
                break
        return datagrams

    def close(self) -> None:
        self._socket.close()

    def _read_batch(self) -> list[Datagram]:
        received = ctypes.c_void_p(self._received.ctypes.data)
        count = self._recvmmsg(self.fileno(), received, self._batch_size, socket.MSG_DONTWAIT, None)
        if count < 0:
            if (code := ctypes.get_errno()) != errno.EAGAIN:
                raise OSError(code, os.strerror(code))
            return []
        slots = self._slots.reshape(-1).data
        starts = range(0, count * self._slot_bytes, self._slot_bytes)
        sizes, stamps = self._received["bytes"][:count].tolist(), self._stamps[:count]
        data = [slots[at : at + size].tobytes() for at, size in zip(starts, sizes, strict=True)]
        arrivals_ns = (stamps["s"].astype(np.int64) * 10**9 + stamps["ns"]).tolist()
        return list(zip(data, arrivals_ns, self._senders["address"][:count].tolist(), strict=True))


def buffer_check(wanted_bytes: int) -> Check:
    """Whether this process can have a receive buffer of that size."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as trial:
        granted_bytes = _enlarge_buffer(trial, wanted_bytes)
    finding = f"{granted_bytes / 2**20:.1f} MiB of the {wanted_bytes >> 20} MiB asked for"
    fix = (
        f"run `sudo sysctl -w net.core.rmem_max={wanted_bytes}`, and put the setting in "
        "/etc/sysctl.d/ to keep it"
    )
    return Check("socket buffer", finding, fix if granted_bytes < wanted_bytes else None)


def _enlarge_buffer(receiver: socket.socket, wanted_bytes: int) -> int:
    try:
        receiver.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, wanted_bytes)
    except PermissionError:  # then net.core.rmem_max is the limit
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted_bytes)
    # Linux doubles the size, for its own bookkeeping.
    return receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2


def _row_addresses(array: np.ndarray) -> range:
    return range(array.ctypes.data, array.ctypes.data + array.nbytes, array.strides[0])
