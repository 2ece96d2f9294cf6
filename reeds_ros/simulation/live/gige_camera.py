"""A simulated GigE Vision camera that serves given samples on a loopback address."""

import select
import socket
import struct
import threading
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Self

import numpy as np
from numpy.typing import NDArray

from reeds_ros.codec import FrameFormat
from reeds_ros.codec.interface import check_samples
from reeds_ros.errors import UsageError
from reeds_ros.sensors import packed10
from reeds_ros.sensors.gige_counter import BLOCK_IDS
from reeds_ros.sensors.timescales import TAI_MINUS_UTC_S
from reeds_ros.simulation.live.gige_camera_control import HEADER, Peer, Registers
from reeds_ros.simulation.live.gige_camera_features import CHUNKS, PTP_STATES

_CONTROL_PORT = 3956
_RESEND = struct.Struct(">2xHII")
_RESEND_COMMAND = b"\x00\x40"
_PACKET = struct.Struct(">2xHI")
_LEADER, _TRAILER, _DATA = 1 << 24, 2 << 24, 3 << 24
_IMAGE, _WITH_CHUNKS, _IMAGE_CHUNK = 0x0001, 0x4000, 1
_HEADERS_BYTES = 36  # IP, UDP and GVSP
_KEPT_FRAMES, _KEPT_BYTES = 128, 256 << 20
_COMMANDS_AT_ONCE = 1000


@dataclass(frozen=True)
class _Frame:
    """`packets` are the leader, the payload's pieces and the trailer, without their headers."""

    block_id: int
    packets: list[bytes | memoryview]
    lost_packets: Collection[int]
    receiver: Peer


class GigeCamera:
    """Serves from its own thread while it is entered.

    Its clock is the host's plus `clock_ahead_ns`: TAI, unless that is changed. It reports
    `ptp_status` once PTP is turned on. `block_id` is that of the last frame.
    """

    def __init__(self, address: str, frame_format: FrameFormat, *, serial: str = "0") -> None:
        if not IPv4Address(address).is_loopback:
            raise UsageError(f"a simulated camera needs a loopback address, and {address} is none")
        fits = frame_format.bit_depth == 10 and frame_format.layout in ("mono", "rggb")
        if not fits or frame_format.width % 4:
            raise UsageError("a simulated camera is 10-bit mono or rggb, a multiple of 4 wide")
        self.ptp_status = "Slave"
        self.clock_ahead_ns = TAI_MINUS_UTC_S * 10**9
        self.block_id = 0
        self.acquiring = False
        self.registers = Registers(frame_format, serial, self._written)
        self._address = address
        self._format = frame_format
        self._frames_taken = 0
        self._kept: dict[int, _Frame] = {}
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self._socket.bind((self._address, _CONTROL_PORT))
        except OSError as error:
            self._socket.close()
            raise UsageError(f"no camera can be served at {self._address}: {error}") from error
        self._stopping.clear()
        self._thread = threading.Thread(target=self._serve, name="gige_camera", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        self.acquiring = False
        self._socket.close()

    def send(
        self,
        samples: NDArray[np.uint16],
        stamp_ns: int,
        exposure_s: float,
        gain_db: float,
        *,
        lost_packets: Collection[int] = (),
        late_packets: Collection[int] = (),
    ) -> bool:
        """`stamp_ns` is the middle of the exposure in UTC. False if nobody is acquiring.

        Packets count from the leader, 0. Lost ones are never sent, and late ones only on request.
        """
        if not self.acquiring:
            return False
        check_samples(samples, self._format)
        picture, exposure_us = packed10.pack(samples), round(exposure_s * 1e6)
        end_ns = stamp_ns + 500 * exposure_us + self.clock_ahead_ns
        with self._lock:
            host = IPv4Address(int(self.registers.number("GevSCDA")))
            port = int(self.registers.number("GevSCPHostPort")) & 0xFFFF
            if not (self.acquiring and host.is_loopback and port):
                return False
            self.skip()
            facts = self._frames_taken % 2**32, exposure_us, gain_db, end_ns
            chunks = self._chunks(dict(zip(CHUNKS, facts, strict=True)))
            packets = self._packets(picture, chunks, end_ns)
            frame = _Frame(self.block_id, packets, lost_packets, (str(host), port))
            self._kept[frame.block_id] = frame
            if len(self._kept) > min(_KEPT_FRAMES, 1 + _KEPT_BYTES // len(picture)):
                del self._kept[next(iter(self._kept))]
        self._transmit(frame, (n for n in range(len(packets)) if n not in late_packets))
        return True

    def skip(self, *, on_the_wire: bool = True) -> None:
        """Takes a frame that is lost whole: on the wire, or else before it has a block id."""
        self._frames_taken += 1
        if on_the_wire:
            self.block_id = self.block_id % BLOCK_IDS + 1

    def _chunks(self, facts: dict[str, float]) -> bytes:
        """All that follows the picture. Each chunk ends with its id and its length."""
        if not self.registers.number("ChunkModeActive"):
            return b""
        picture_bytes = packed10.packed_bytes(self._format)
        data = bytes(-picture_bytes % 4)
        data += struct.pack(">II", _IMAGE_CHUNK, picture_bytes + len(data))
        for name, chunk in CHUNKS.items():
            if self.registers.number("ChunkEnable", name):
                steps = facts[name] if chunk.step == 1 else round(facts[name] / chunk.step)
                value = struct.pack(chunk.layout, steps)
                data += value + struct.pack(">II", chunk.chunk_id, len(value))
        return data

    def _packets(self, picture: memoryview, chunks: bytes, end_ns: int) -> list[bytes | memoryview]:
        kind = _IMAGE | _WITH_CHUNKS if chunks else _IMAGE
        pixels, size = int(self.registers.number("PixelFormat")), self._format.shape[::-1]
        step = int(self.registers.number("GevSCPSPacketSize")) - _HEADERS_BYTES
        whole = len(picture) // step * step
        rest = bytes(picture[whole:]) + chunks
        return [
            struct.pack(">2xHQIII12x", kind, end_ns, pixels, *size),
            *(picture[start : start + step] for start in range(0, whole, step)),
            *(rest[start : start + step] for start in range(0, len(rest), step)),
            struct.pack(">2xHI", kind, self._format.height),
        ]

    def _transmit(self, frame: _Frame, numbers: Iterable[int]) -> None:
        kinds = {0: _LEADER, len(frame.packets) - 1: _TRAILER}
        for number in numbers:
            if number not in frame.lost_packets:
                header = _PACKET.pack(frame.block_id, kinds.get(number, _DATA) | number)
                self._socket.sendmsg([header, frame.packets[number]], (), 0, frame.receiver)

    def _serve(self) -> None:
        while not self._stopping.is_set():
            select.select([self._socket], [], [], 0.05)
            # Requests are merged, or a receiver that repeats them would never let a busy sender
            # catch up.
            wanted: dict[int, set[int]] = {}
            with suppress(BlockingIOError):
                for _ in range(_COMMANDS_AT_ONCE):
                    self._take(*self._socket.recvfrom(1024, socket.MSG_DONTWAIT), wanted)
            with self._lock:
                self.registers.check_heartbeat()
            for block_id, numbers in wanted.items():
                if frame := self._kept.get(block_id):
                    self._transmit(frame, sorted(numbers))

    def _take(self, command: bytes, peer: Peer, wanted: dict[int, set[int]]) -> None:
        if command[2:4] == _RESEND_COMMAND and len(command) == HEADER.size + _RESEND.size:
            block_id, first, last = _RESEND.unpack_from(command, HEADER.size)
            if frame := self._kept.get(block_id):
                wanted.setdefault(block_id, set()).update(
                    range(len(frame.packets))[first : last + 1]
                )
            return
        with self._lock:
            self._refresh()
            answer = self.registers.answer(command, peer)
        if answer:
            self._socket.sendto(answer, peer)

    def _refresh(self) -> None:
        """Sets the registers that follow from others."""
        registers = self.registers
        state = self.ptp_status if registers.number("GevIEEE1588") else "Disabled"
        registers.set("GevIEEE1588Status", PTP_STATES[state])
        chunks = self._chunks(dict.fromkeys(CHUNKS, 0))
        payload_bytes = packed10.packed_bytes(self._format) + len(chunks)
        registers.set("PayloadSize", payload_bytes)
        rate_hz = min(
            registers.number("AcquisitionFrameRate"),
            1e6 / registers.number("ExposureTime"),
            registers.number("DeviceLinkSpeed") / payload_bytes,
        )
        registers.set("AcquisitionResultingFrameRate", rate_hz)

    def _written(self, name: str) -> None:
        if name == "TimestampLatch":
            self.registers.set("TimestampLatchValue", time.time_ns() + self.clock_ahead_ns)
        elif name == "GevSCPHostPort":
            self.block_id = 0
            self._kept.clear()
        elif name in ("AcquisitionStart", "AcquisitionStop"):
            self.acquiring = name == "AcquisitionStart"
