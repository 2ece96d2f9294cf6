"""Devices that send a stream of bytes: over a serial port, TCP or UDP."""

import errno
import os
import select
import socket
import time
from contextlib import suppress
from typing import Annotated, Self, TypeVar
from urllib.parse import urlsplit

import serial
from pydantic import AfterValidator, PositiveInt, model_validator

from reeds_ros.drivers.driver import POLL_S, Context, Driver, LinkError
from reeds_ros.drivers.settings import DeviceSettings, RigPath
from reeds_ros.drivers.sink import Sink

_PATIENCE_S = 2.0
_READ_BYTES = 1 << 16


def host_and_port(text: str) -> tuple[str, int]:
    with suppress(ValueError):
        parts = urlsplit(f"//{text}")
        if parts.hostname and parts.port and parts.netloc == text and "@" not in text:
            parts.hostname.encode("idna")  # as sockets do, which fails for two dots in a row
            return parts.hostname, parts.port
    raise ValueError("should be an address and a port, such as 192.168.42.1:6001")


def _checked(text: str) -> str:
    host_and_port(text)
    return text


Endpoint = Annotated[str, AfterValidator(_checked)]


class LinkSettings(DeviceSettings):
    """`tcp` is the device's address, and `udp` the address on this host that it sends to."""

    serial: RigPath | None = None
    baud: PositiveInt = 4800
    tcp: Endpoint | None = None
    udp: Endpoint | None = None

    @model_validator(mode="after")
    def _has_one_link(self) -> Self:
        if sum(link is not None for link in (self.serial, self.tcp, self.udp)) != 1:
            raise ValueError("needs exactly one of the keys serial, tcp and udp")
        return self

    def claims(self) -> list[str]:
        if self.udp:
            return [f"UDP port {host_and_port(self.udp)[1]}"]
        return [f"the serial port {self.serial}"] if self.serial else []


class Link:
    """An open link. Raises OSError or LinkError."""

    def __init__(self, settings: LinkSettings) -> None:
        self._is_datagram = settings.udp is not None
        self.port: serial.Serial | socket.socket
        if settings.tcp:
            self.port = socket.create_connection(host_and_port(settings.tcp), _PATIENCE_S)
            # A pulled cable sends no reset, and some devices are silent for minutes.
            self.port.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT):
                self.port.setsockopt(socket.IPPROTO_TCP, option, 2)
        elif settings.udp:
            self.port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
            try:
                self.port.bind(host_and_port(settings.udp))
            except OSError:
                self.port.close()
                raise
        else:
            try:
                self.port = serial.Serial(
                    str(settings.serial),
                    settings.baud,
                    timeout=0,
                    write_timeout=_PATIENCE_S,
                    exclusive=True,
                )
            except ValueError as error:
                raise LinkError(str(error)) from error
            except serial.SerialException as error:
                cause = os.strerror(error.errno) if error.errno else str(error)
                cause = "another program has it open" if error.errno == errno.EAGAIN else cause
                raise LinkError(f"{settings.serial}: {cause}") from error

    def read(self, timeout_s: float = POLL_S) -> bytes:
        """Empty if nothing came in time."""
        if not select.select([self.port], [], [], timeout_s)[0]:
            return b""
        if isinstance(self.port, serial.Serial):
            return self.port.read(_READ_BYTES)
        if not (data := self.port.recv(_READ_BYTES)) and not self._is_datagram:
            raise LinkError("the device closed the connection")
        return data

    def write(self, data: bytes) -> None:
        """Does nothing over UDP, which has no way back."""
        if isinstance(self.port, serial.Serial):
            self.port.write(data)
        elif not self._is_datagram:
            self.port.sendall(data)

    def close(self) -> None:
        self.port.close()


Linked = TypeVar("Linked", bound=LinkSettings)


class LinkDriver(Driver[Linked]):
    """A subclass gives `feed`."""

    def __init__(self, name: str, settings: Linked, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self.link: Link | None = None

    def connect(self) -> None:
        self.link = Link(self.settings)

    def poll(self) -> bool:
        assert self.link
        if data := self.link.read():
            self.feed(data, time.time_ns())
        return bool(data)

    def disconnect(self) -> None:
        if self.link:
            self.link.close()
        self.link = None

    def advice(self) -> str:
        if self.settings.serial:
            return (
                f"check its power and cable, that it talks at {self.settings.baud} baud, that you "
                f"may open {self.settings.serial} (the group dialout), and that no recorder has it"
            )
        return super().advice()
