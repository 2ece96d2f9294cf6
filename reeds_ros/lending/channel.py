"""Messages of bounded length over a Unix packet socket, with deadlines and file descriptors."""

import io
import socket
import struct
import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from reeds_ros.errors import ReedsError

PACKET_BYTES = 1 << 16
MAX_BODY_BYTES = 1 << 27
# A child's timeout: its parent may be busy or suspended for long. Its end is signalled.
PATIENCE_S = 7 * 86_400

_HEADER = struct.Struct("<II")  # kind, length of the body
_FIRST_BODY_BYTES = PACKET_BYTES - _HEADER.size
_TIME = struct.Struct("@ll")  # struct timeval or timespec
_SO_TIMESTAMPNS = 35
# Plain numbers, since arithmetic on the socket module's enums is slower than the system call.
_CLOSE_ON_EXEC, _TRUNCATED = int(socket.MSG_CMSG_CLOEXEC), int(socket.MSG_TRUNC)
_ANCILLARY_BYTES = socket.CMSG_SPACE(_TIME.size)


class ClosedError(ReedsError):
    """The other end has gone."""


class DeadlineError(ReedsError):
    """The other end did not answer in time."""


class ProtocolError(ReedsError):
    """The other end sent something that the protocol does not allow."""


@dataclass(slots=True)
class Envelope:
    """`sent_ns` is the kernel's real-time clock as the first packet was sent, if stamps are on."""

    kind: int
    body: bytes
    fds: Sequence[int] = ()
    sent_ns: int = 0


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)


def _packets(parts: Iterable[bytes]) -> Iterator[bytearray]:
    packet = bytearray()
    for part in (memoryview(each) for each in parts):
        start = 0
        while len(part) - start >= (room := PACKET_BYTES - len(packet)):
            packet += part[start : start + room]
            yield packet
            packet, start = bytearray(), start + room
        packet += part[start:]
    if packet:
        yield packet


class Channel:
    """One end of a connection. A `stamped` end takes stamps instead of file descriptors."""

    def __init__(
        self, connection: socket.socket, timeout_s: float, *, stamped: bool = False
    ) -> None:
        self._socket = connection
        connection.setblocking(True)
        if stamped:
            # The stamp fills the ancillary buffer, so the kernel discards any descriptors sent.
            connection.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self.set_timeout(timeout_s)

    @classmethod
    def from_fd(cls, fd: int, timeout_s: float, *, stamped: bool = False) -> Self:
        connection = socket.socket(fileno=fd)
        connection.set_inheritable(False)
        return cls(connection, timeout_s, stamped=stamped)

    def set_timeout(self, timeout_s: float) -> None:
        # The kernel's own timeouts save the poll that Python's would make before every call.
        self.timeout_s = timeout_s
        microseconds = max(1, round(min(timeout_s, 1e9) * 1e6))
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            self._socket.setsockopt(
                socket.SOL_SOCKET, option, _TIME.pack(*divmod(microseconds, 10**6))
            )

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def send(self, kind: int, body: bytes = b"", fd: int | None = None) -> None:
        if fd is not None or len(body) > _FIRST_BODY_BYTES:
            self.send_parts(kind, (body,), fd)
            return
        try:
            self._socket.send(_HEADER.pack(kind, len(body)) + body)
        except OSError as error:
            raise self._explained(error) from None

    def send_parts(self, kind: int, parts: Sequence[bytes], fd: int | None = None) -> None:
        """One message of all the parts, which are joined only a packet at a time."""
        if (length := sum(map(len, parts))) > MAX_BODY_BYTES:
            raise ProtocolError(f"a message of {length} bytes is over {MAX_BODY_BYTES}")
        if fd is None and length <= _FIRST_BODY_BYTES:
            self.send(kind, b"".join(parts))
            return
        packets = _packets((_HEADER.pack(kind, length), *parts))
        try:
            if fd is not None:
                socket.send_fds(self._socket, [next(packets)], [fd])
            for packet in packets:
                self._socket.send(packet)
        except OSError as error:
            raise self._explained(error) from None

    def receive(self) -> Envelope:
        try:
            packet, ancillary, flags, _ = self._socket.recvmsg(
                PACKET_BYTES, _ANCILLARY_BYTES, _CLOSE_ON_EXEC
            )
            if not packet:
                raise ClosedError("the connection was closed")
            if len(packet) < _HEADER.size or flags & _TRUNCATED:
                raise ProtocolError(f"a packet must have {_HEADER.size} to {PACKET_BYTES} bytes")
            kind, length = _HEADER.unpack_from(packet)
            body = packet[_HEADER.size :]
            if len(body) != length:
                body = self._receive_rest(body, length)
        except OSError as error:
            raise self._explained(error) from None
        if not ancillary:
            return Envelope(kind, body)
        _, ancillary_type, data = ancillary[0]
        if ancillary_type == socket.SCM_RIGHTS:
            return Envelope(kind, body, array("i", data))
        seconds, nanoseconds = _TIME.unpack(data)
        return Envelope(kind, body, (), seconds * 10**9 + nanoseconds)

    def _receive_rest(self, first: bytes, length: int) -> bytes:
        if length > MAX_BODY_BYTES:
            raise ProtocolError(f"a message of {length} bytes is over {MAX_BODY_BYTES}")
        deadline = time.monotonic() + self.timeout_s
        body = io.BytesIO()  # which, unlike a bytearray, becomes bytes with no copy
        last_bytes = body.write(first) + _HEADER.size
        while body.tell() < length and last_bytes == PACKET_BYTES:
            if time.monotonic() > deadline:
                raise BlockingIOError
            packet = self._socket.recv(PACKET_BYTES)
            if not packet:
                raise ClosedError("the connection was closed")
            last_bytes = body.write(packet)
        if body.tell() != length:
            raise ProtocolError(f"a message of {length} bytes came as {body.tell()}")
        return body.getvalue()

    def _explained(self, error: OSError) -> Exception:
        if isinstance(error, BlockingIOError):
            return DeadlineError(f"no answer within {self.timeout_s:g} s")
        return (
            ClosedError("the connection was closed")
            if isinstance(error, ConnectionError)
            else error
        )
