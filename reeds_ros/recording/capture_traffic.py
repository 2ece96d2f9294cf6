"""Turns a capture's frames into what a socket would have received."""

import socket
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import dpkt

from reeds_ros.drivers.bag_sink import MAX_HEADER_NS
from reeds_ros.recording.capture_files import Frame

CAN, TCP, UDP = "CAN", "TCP", "UDP"

# By link type: where the protocol's number is, and where what it names starts.
_HEADERS = {1: (12, 14), 113: (14, 16), 276: (0, 20)}  # Ethernet, Linux cooked 1 and 2
_BARE_IP = {0: 4, 12: 0, 101: 0, 108: 4, 228: 0}  # BSD loopback and raw IP: where it starts
_SOCKETCAN = 227
_IPV4, _COOKED_CAN = b"\x08\x00", b"\x00\x0c"
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8", b"\x91\x00")
_TRANSPORTS = {socket.IPPROTO_UDP: dpkt.udp.UDP, socket.IPPROTO_TCP: dpkt.tcp.TCP}

_MAX_UNFINISHED = 64  # datagrams, or segments of one connection
_MAX_FRAGMENTS = 256
_MAX_CONNECTIONS = 256
_PATIENCE_NS = 10**9
_LOST_FRAGMENTS = "datagrams with lost fragments"


class Source(NamedTuple):
    """`port` is the destination's for UDP, and for TCP the lower one, which is the server's.

    For CAN, `sender` is the number of the capture's interface.
    """

    protocol: str
    sender: str
    destination: str = ""
    port: int = 0

    def __str__(self) -> str:
        if self.protocol == CAN:
            return f"CAN interface {self.sender}"
        return f"{self.protocol} port {self.port} from {self.sender} to {self.destination}"


class Payload(NamedTuple):
    source: Source
    arrival_ns: int
    data: bytes


@dataclass
class _Unfinished:
    since_ns: int
    fragments: dict[int, bytes] = field(default_factory=dict)
    size: int | None = None


@dataclass
class _Connection:
    """One direction of one. `position` is the sequence number that is due, counted on past 2^32."""

    source: Source
    position: int
    arrival_ns: int = 0
    early: dict[int, tuple[int, bytes]] = field(default_factory=dict)


class Traffic:
    """`skipped` counts what gave no payload. Checksums are not checked: cards fill them in late."""

    def __init__(self) -> None:
        self.skipped = Counter[str]()
        self._unfinished: dict[tuple[bytes, bytes, int, int], _Unfinished] = {}
        self._connections: dict[tuple[Source, int, int], _Connection] = {}

    def payloads(self, frames: Iterable[Frame]) -> Iterator[Payload]:
        for frame in frames:
            try:
                yield from self._of_frame(frame)
            except (dpkt.UnpackError, IndexError):
                self.skipped["damaged packets"] += 1
        if self._unfinished:
            self.skipped[_LOST_FRAGMENTS] += len(self._unfinished)
        for connection in self._connections.values():
            yield from self._in_order(connection, wait=False)

    def _of_frame(self, frame: Frame) -> Iterator[Payload]:
        protocol, packet = _past_link_header(frame)
        if not 0 <= frame.stamp_ns <= MAX_HEADER_NS:
            self.skipped["packets with impossible times"] += 1
        elif frame.link_type == _SOCKETCAN or protocol == _COOKED_CAN:
            if protocol:  # a cooked capture has the identifier as the host does, little-endian
                packet = packet[3::-1] + packet[4:]
            if len(packet) >= 8 + packet[4]:  # the unused bytes may be left out
                packet = packet.ljust(16, b"\0")
            yield Payload(Source(CAN, str(frame.interface)), frame.stamp_ns, packet)
        elif protocol is None:
            self.skipped["packets of a link type that cannot be read"] += 1
        elif protocol != _IPV4 or packet[0] >> 4 != 4 or packet[9] not in _TRANSPORTS:
            self.skipped["packets that are neither UDP nor TCP over IPv4"] += 1
        else:
            yield from self._of_packet(packet, frame.stamp_ns)

    def _of_packet(self, packet: bytes, arrival_ns: int) -> Iterator[Payload]:
        ip = dpkt.ip.IP(packet)
        if ip.len > len(packet):
            self.skipped["packets cut by the capture's snapshot length"] += 1
            return
        segment, body = ip.data, packet[ip.hl * 4 : ip.len or None]
        if ip.mf or ip.offset:
            if (whole := self._reassemble(ip, body, arrival_ns)) is None:
                return
            segment = _TRANSPORTS[ip.p](whole)
        if isinstance(segment, bytes):
            raise dpkt.UnpackError
        ends = socket.inet_ntoa(ip.src), socket.inet_ntoa(ip.dst)
        if ip.p == socket.IPPROTO_UDP:
            yield Payload(Source(UDP, *ends, segment.dport), arrival_ns, segment.data)
        else:
            source = Source(TCP, *ends, min(segment.sport, segment.dport))
            yield from self._of_segment(source, segment, arrival_ns)

    def _reassemble(self, ip: dpkt.ip.IP, body: bytes, arrival_ns: int) -> bytes | None:
        unfinished, key = self._unfinished, (ip.src, ip.dst, ip.p, ip.id)
        while unfinished:  # an id comes round again, and must not meet old fragments
            oldest = next(iter(unfinished))
            is_full = len(unfinished) == _MAX_UNFINISHED and key not in unfinished
            if not is_full and abs(arrival_ns - unfinished[oldest].since_ns) < _PATIENCE_NS:
                break
            del unfinished[oldest]
            self.skipped[_LOST_FRAGMENTS] += 1
        datagram = unfinished.setdefault(key, _Unfinished(arrival_ns))
        if len(datagram.fragments) < _MAX_FRAGMENTS and ip.offset * 8 + len(body) < 1 << 16:
            datagram.fragments[ip.offset * 8] = body
        if not ip.mf:
            datagram.size = ip.offset * 8 + len(body)
        if datagram.size is None:
            return None
        whole = b""
        while fragment := datagram.fragments.get(len(whole)):
            whole += fragment
        if len(whole) != datagram.size:
            return None
        del unfinished[key]
        return whole

    def _of_segment(
        self, source: Source, segment: dpkt.tcp.TCP, arrival_ns: int
    ) -> Iterator[Payload]:
        connections, key = self._connections, (source, segment.sport, segment.dport)
        is_opening = bool(segment.flags & dpkt.tcp.TH_SYN)
        connection = connections.pop(key, None)  # and is put back last, as the latest used
        if connection and is_opening:
            yield from self._in_order(connection, wait=False)
        if not connection or is_opening:
            connection = _Connection(source, segment.seq + is_opening)
        if len(connections) == _MAX_CONNECTIONS:
            yield from self._in_order(connections.pop(next(iter(connections))), wait=False)
        connections[key] = connection
        ahead = (segment.seq + is_opening - connection.position + 2**31) % 2**32 - 2**31
        start, early = connection.position + ahead, connection.early
        if len(segment.data) > len(early.get(start, (0, b""))[1]):
            early[start] = arrival_ns, segment.data
            yield from self._in_order(connection, wait=True)

    def _in_order(self, connection: _Connection, *, wait: bool) -> Iterator[Payload]:
        """Gives each byte once. With `wait`, a segment that is missing may yet be sent again."""
        while early := connection.early:
            if (start := min(early)) > connection.position:
                if wait and len(early) < _MAX_UNFINISHED:
                    return
                self.skipped["TCP bytes missing from the capture"] += start - connection.position
                connection.position = start
            arrival_ns, data = early.pop(start)
            if data := data[connection.position - start :]:
                connection.position += len(data)
                connection.arrival_ns = max(connection.arrival_ns, arrival_ns)
                yield Payload(connection.source, connection.arrival_ns, data)


def _past_link_header(frame: Frame) -> tuple[bytes | None, bytes]:
    """The protocol, as Ethernet numbers it, and its packet."""
    data = frame.data
    if frame.link_type in _BARE_IP:
        return _IPV4, data[_BARE_IP[frame.link_type] :]
    if frame.link_type not in _HEADERS:
        return None, data
    at, start = _HEADERS[frame.link_type]
    while data[at : at + 2] in _VLAN_TAGS:
        at, start = start + 2, start + 4
    return data[at : at + 2], data[start:]
