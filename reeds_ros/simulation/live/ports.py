"""A simulated device's end of its cable. Nothing here blocks, and nothing leaves loopback."""

import os
import socket
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from reeds_ros.simulation.instruments.instrument import Sent

Address = tuple[str, int]

READ_BYTES = 4096
_MAX_CLIENTS = 16
_IP_MULTICAST_ALL = 49


class Port:
    """Opens when it is entered, which raises OSError."""

    def __init__(self) -> None:
        self._closing = ExitStack()

    def __enter__(self) -> Self:
        with self._closing:  # in case it fails half way
            self._open()
            opened = self._closing.pop_all()
        self._closing = opened
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _open(self) -> None:
        raise NotImplementedError

    def has_reader(self) -> bool:
        raise NotImplementedError

    def send(self, sent: Sent) -> bool:
        """False if it is known that nobody took it."""
        raise NotImplementedError

    def descriptors(self) -> list[int]:
        """Those to wait on for `receive`, which is also called every so often."""
        return []

    def receive(self) -> list[bytes]:
        return []

    def _socket(self, kind: int) -> socket.socket:
        made = self._closing.enter_context(socket.socket(socket.AF_INET, kind))
        made.setblocking(False)
        return made


class Outlet:
    """Writes whole messages to a stream. While the rest of one waits, later ones are dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._rest = b""

    def write(self, data: bytes) -> bool:
        """Raises OSError if the reader is gone."""
        with suppress(BlockingIOError):
            if self._rest:
                self._rest = self._rest[os.write(self._descriptor, self._rest) :]
            if not self._rest:
                self._rest = data[os.write(self._descriptor, data) :]
                return True
        return False


class UdpPort(Port):
    """Sends each channel to its address, if it has one."""

    def __init__(self, source: str, targets: Mapping[str, Address]) -> None:
        super().__init__()
        self._source = source
        self._targets = targets

    def _open(self) -> None:
        self._sender = self._socket(socket.SOCK_DGRAM)
        self._sender.bind((self._source, 0))

    def has_reader(self) -> bool:
        """Whether any socket is bound to one of the ports."""
        table = Path("/proc/thread-self/net/udp").read_text()
        return any(f":{port:04X} " in table for _, port in self._targets.values())

    def send(self, sent: Sent) -> bool:
        if sent.channel not in self._targets:
            return False
        try:
            self._sender.sendto(sent.data, self._targets[sent.channel])
        except BlockingIOError:
            return False
        return True


class MulticastPort(UdpPort):
    """Hears the groups of the channels in `heard`, on the loopback interface alone."""

    def __init__(self, source: str, targets: Mapping[str, Address], heard: tuple[str, ...]) -> None:
        super().__init__(source, targets)
        self._heard = heard
        self._listeners: list[socket.socket] = []

    def _open(self) -> None:
        super()._open()
        interface = socket.inet_aton(self._source)
        self._sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, interface)
        self._sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 0)
        for channel in self._heard:
            listener = self._socket(socket.SOCK_DGRAM)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_IP, _IP_MULTICAST_ALL, 0)
            listener.bind(self._targets[channel])
            membership = socket.inet_aton(self._targets[channel][0]) + interface
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            self._listeners.append(listener)

    def has_reader(self) -> bool:
        return True  # A beacon is for those who have yet to join.

    def descriptors(self) -> list[int]:
        return [listener.fileno() for listener in self._listeners]

    def receive(self) -> list[bytes]:
        datagrams = []
        for listener in self._listeners:
            with suppress(BlockingIOError):
                datagrams.append(listener.recv(READ_BYTES))
        return datagrams


class TcpPort(Port):
    """A server. Every client gets everything."""

    def __init__(self, address: Address) -> None:
        super().__init__()
        self._address = address
        self._clients: dict[socket.socket, Outlet] = {}

    def _open(self) -> None:
        self._server = self._socket(socket.SOCK_STREAM)
        self._server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._server.bind(self._address)
        self._server.listen()
        self._closing.callback(self._drop_all)

    def has_reader(self) -> bool:
        return bool(self._clients)

    def send(self, sent: Sent) -> bool:
        taken = False
        for client, outlet in list(self._clients.items()):
            try:
                taken |= outlet.write(sent.data)
            except OSError:
                self._drop(client)
        return taken

    def descriptors(self) -> list[int]:
        return [each.fileno() for each in (self._server, *self._clients)]

    def receive(self) -> list[bytes]:
        with suppress(BlockingIOError, ConnectionError):
            client, _ = self._server.accept()
            client.setblocking(False)
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._clients[client] = Outlet(client.fileno())
        if len(self._clients) > _MAX_CLIENTS:
            self._drop(next(iter(self._clients)))
        reads = []
        for client in list(self._clients):
            try:
                data = client.recv(READ_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if data:
                reads.append(data)
            else:
                self._drop(client)
        return reads

    def _drop(self, client: socket.socket) -> None:
        del self._clients[client]
        client.close()

    def _drop_all(self) -> None:
        for client in list(self._clients):
            self._drop(client)
