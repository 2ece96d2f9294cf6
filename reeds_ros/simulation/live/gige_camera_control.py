"""The simulated camera's side of GigE Vision's control protocol, GVCP. It has no socket."""

import struct
import time
from collections.abc import Callable

from reeds_ros.codec import FrameFormat
from reeds_ros.simulation.live.gige_camera_features import (
    addresses,
    camera_features,
    description,
)

Peer = tuple[str, int]

HEADER = struct.Struct(">HHHH")
_KEY = 0x42
_READ_REGISTER, _WRITE_REGISTER, _READ_MEMORY, _WRITE_MEMORY = 0x80, 0x82, 0x84, 0x86
_NOT_IMPLEMENTED, _BAD_PARAMETER, _BAD_ADDRESS = 0x8001, 0x8002, 0x8003
_WRITE_PROTECTED, _ACCESS_DENIED = 0x8004, 0x8006
_DESCRIPTION_URL, _PRIVILEGE, _DESCRIPTION = 0x200, 0xA00, 0x20000
# Version 1.2, big-endian, one stream channel, and the abilities to write memory and to resend.
_BOOTSTRAP = {0x0: 0x0001_0002, 0x4: 0x8000_0001, 0x904: 1, 0x934: 0b110}
_MAX_READ_BYTES = 536


class _RefusedError(Exception):
    """Its argument is the status to answer with."""


class Registers:
    """A camera's memory, and who controls it. `written` is told of each feature that is set."""

    def __init__(
        self, frame_format: FrameFormat, serial: str, written: Callable[[str], None]
    ) -> None:
        self.features = camera_features(frame_format)
        self.controller: Peer | None = None
        self._written = written
        self._heard_s = 0.0
        self._addresses = addresses(self.features)
        self._writable = {
            self._addresses[name] + 4 * index: name
            for name, feature in self.features.items()
            for index in range(
                len(self.features[feature.selector].entries) if feature.selector else 1
            )
            if feature.writable
        }
        text = description(self.features).encode()
        text += b" " * (-len(text) % 4)
        self._memory = bytearray(_DESCRIPTION) + text
        self._put(_DESCRIPTION_URL, f"Local:camera.xml;{_DESCRIPTION:x};{len(text):x}".encode())
        self._put(self._addresses["DeviceModelName"], b"Simulated camera")
        self._put(self._addresses["DeviceSerialNumber"], serial.encode()[:15])
        for address, value in _BOOTSTRAP.items():
            self._put(address, value.to_bytes(4))
        for name, feature in self.features.items():
            if feature.initial:
                self.set(name, feature.initial)

    def number(self, name: str, selected: str | None = None) -> float:
        """`selected` is an entry of the feature's selector."""
        address, selector = self._addresses[name], self.features[name].selector
        if selector and selected:
            address += 4 * self.features[selector].entries[selected]
        value: float = struct.unpack_from(self._layout(name), self._memory, address)[0]
        return value

    def entry(self, name: str, selected: str | None = None) -> str | None:
        names = {value: key for key, value in self.features[name].entries.items()}
        return names.get(int(self.number(name, selected)))

    def set(self, name: str, value: float) -> None:
        self._put(self._addresses[name], struct.pack(self._layout(name), value))

    def answer(self, command: bytes, peer: Peer) -> bytes | None:
        if len(command) < HEADER.size or command[0] != _KEY:
            return None
        _, kind, _, request_id = HEADER.unpack_from(command)
        if peer == self.controller:
            self._heard_s = time.monotonic()
        try:
            status, body = 0, self._obey(kind, command[HEADER.size :], peer)
        except _RefusedError as refusal:
            status, body = refusal.args[0], b""
        except struct.error:
            status, body = _BAD_PARAMETER, b""
        return HEADER.pack(status, kind | 1, len(body), request_id) + body

    def check_heartbeat(self) -> None:
        silent_ms = 1000 * (time.monotonic() - self._heard_s)
        if self.controller and silent_ms > self.number("GevHeartbeatTimeout"):
            self._hand_to(None)

    def _obey(self, kind: int, body: bytes, peer: Peer) -> bytes:
        (address,) = struct.unpack_from(">I", body)
        if kind in (_WRITE_REGISTER, _WRITE_MEMORY):
            self._write(address, struct.unpack(">I4s", body)[1], peer)
            return (1 if kind == _WRITE_REGISTER else 4).to_bytes(4)
        if kind not in (_READ_REGISTER, _READ_MEMORY):
            raise _RefusedError(_NOT_IMPLEMENTED)
        count = 4 if kind == _READ_REGISTER else struct.unpack(">6xH", body)[0]
        if count > _MAX_READ_BYTES or address + count > len(self._memory):
            raise _RefusedError(_BAD_ADDRESS)
        data = bytes(self._memory[address : address + count])
        return data if kind == _READ_REGISTER else body[:4] + data

    def _write(self, address: int, value: bytes, peer: Peer) -> None:
        if self.controller != peer and (self.controller or address != _PRIVILEGE):
            raise _RefusedError(_ACCESS_DENIED)
        if address == _PRIVILEGE:
            self._hand_to(peer if any(value) else None)
            return
        if not (name := self._writable.get(address)):
            raise _RefusedError(_WRITE_PROTECTED)
        bounds = self.features[name].bounds
        if bounds and not bounds[0] <= struct.unpack(self._layout(name), value)[0] <= bounds[1]:
            raise _RefusedError(_BAD_PARAMETER)
        self._put(address, value)
        self._written(name)

    def _hand_to(self, peer: Peer | None) -> None:
        self.controller, self._heard_s = peer, time.monotonic()
        self._put(_PRIVILEGE, (2 if peer else 0).to_bytes(4))
        if not peer:
            self.set("GevSCPHostPort", 0)
            self._written("AcquisitionStop")

    def _layout(self, name: str) -> str:
        feature = self.features[name]
        return ">f" if feature.kind == "Float" else ">Q" if feature.length == 8 else ">I"

    def _put(self, address: int, data: bytes) -> None:
        self._memory[address : address + len(data)] = data
