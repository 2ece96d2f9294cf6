"""The TCP connections between an instance's ROS processes, as the kernel counts their bytes.

Fast DDS has a race. A client begins to connect, and only then notes the logical port that it wants.
If the server's greeting comes in between, `processRTCPMessage` ignores it, and the client never
sends on that connection, although discovery matches all the topics. No setting prevents it, and
the server refuses a second connection. ROS shows none of this, least of all between two nodes.
But all ROS processes tell each other of their nodes, so every sound connection is used both ways.
"""

import os
import re
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from math import comb
from pathlib import Path
from typing import NamedTuple

_GREETING_BYTES = 300  # at most; 136 are usual
_UNANSWERED_BYTES, _UNANSWERED_MS = 1000, 2000  # some heartbeats, each of which asks for a reply
_READER_THREAD = re.compile(rb"dds\.tcp\.(\d+)\n")  # named after its own port
_LISTENER_THREAD = b"dds.tcp_accept\n"

# sock_diag(7)
_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_ESTABLISHED, _INFO = 1, 2
_HEADER = struct.Struct("=IHH8x")  # length, type, flags
_REQUEST = struct.Struct("=BBBxI48x")  # family, protocol, attributes, states
_PORTS = struct.Struct("!4xHH")
_SOCKET = struct.Struct("=56xI12x")  # unread bytes
_ATTRIBUTE = struct.Struct("=HH")  # length, type
_TCP_INFO = struct.Struct("=44xI72xQQ")  # last_data_sent, bytes_acked, bytes_received
_PATIENCE_S, _READ_BYTES = 5.0, 1 << 16


class Connections(NamedTuple):
    """`is_complete` once every two processes have heard from each other."""

    is_complete: bool
    is_one_stuck: bool


class _End(NamedTuple):
    ports: tuple[int, int]
    sent_bytes: int
    read_bytes: int
    silent_ms: int

    def is_sound(self) -> bool:
        return min(self.sent_bytes, self.read_bytes) > _GREETING_BYTES

    def is_stuck(self) -> bool:
        is_asked = self.read_bytes > _UNANSWERED_BYTES
        return is_asked and self.sent_bytes <= _GREETING_BYTES and self.silent_ms > _UNANSWERED_MS


def connections_among(pids: Iterable[int]) -> Connections:
    """Where the kernel does not tell, they count as complete."""
    names = [_thread_names(pid) for pid in pids]
    ports = {int(m[1]) for each in names for name in each if (m := _READER_THREAD.fullmatch(name))}
    try:
        ends = [end for end in _tcp_ends() if ports.issuperset(end.ports)]
    except OSError:
        return Connections(is_complete=True, is_one_stuck=False)
    pairs = comb(sum(_LISTENER_THREAD in each for each in names), 2)
    return Connections(sum(map(_End.is_sound, ends)) >= 2 * pairs, any(map(_End.is_stuck, ends)))


def _thread_names(pid: int) -> list[bytes]:
    names = []
    with suppress(OSError):  # a process or a thread may end at any moment
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                names.append((thread / "comm").read_bytes())
    return names


def _tcp_ends() -> Iterator[_End]:
    request = _REQUEST.pack(socket.AF_INET, socket.IPPROTO_TCP, 1 << _INFO - 1, 1 << _ESTABLISHED)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as kernel:
        kernel.settimeout(_PATIENCE_S)
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _DUMP_REQUEST) + request)
        while True:
            for kind, body in _records(kernel.recv(_READ_BYTES), _HEADER):
                if kind != _BY_FAMILY:  # the end or a refusal, each with an error number
                    if number := -struct.unpack_from("=i", body)[0]:
                        raise OSError(number, os.strerror(number))
                    return
                info = dict(_records(body[_SOCKET.size :], _ATTRIBUTE)).get(_INFO, b"")
                if len(info) < _TCP_INFO.size:
                    raise OSError("the kernel does not count a connection's bytes")
                silent_ms, sent_bytes, received_bytes = _TCP_INFO.unpack_from(info)
                read_bytes = received_bytes - _SOCKET.unpack_from(body)[0]
                yield _End(_PORTS.unpack_from(body), sent_bytes, read_bytes, silent_ms)


def _records(data: bytes, header: struct.Struct) -> Iterator[tuple[int, bytes]]:
    start = 0
    while start < len(data):
        length, kind, *_ = header.unpack_from(data, start)
        yield kind, data[start + header.size : start + length]
        start += length + -length % 4
