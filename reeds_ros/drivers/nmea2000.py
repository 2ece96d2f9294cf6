"""The engine and the boat's instruments on an NMEA 2000 bus. It never sends a frame."""

import time
from collections.abc import Iterator

import can
from pydantic import Field, TypeAdapter, ValidationInfo, field_validator

from reeds_ros.drivers.can_bus import BITRATE, CanBus, silence_libraries
from reeds_ros.drivers.driver import POLL_S, Check, Context, Driver
from reeds_ros.drivers.instrument_messages import (
    RAW_DATA,
    READINGS,
    WIND,
    emit_measurement,
    emit_raw,
)
from reeds_ros.drivers.settings import DeviceSettings, RigPath
from reeds_ros.drivers.sink import Output, Sink
from reeds_ros.drivers.vessels import Vessels
from reeds_ros.errors import suggest
from reeds_ros.sensors import ais, can_frames, nmea2000, nmea2000_ais
from reeds_ros.sensors.can_frames import Packet
from reeds_ros.sensors.fragments import Attempt, Joiner
from reeds_ros.sensors.instruments import Wind

FAST_PACKET_PATIENCE_NS = 750_000_000
BROKEN = "broken fast packet"

_SUBJECTS = (
    *("engine", "gearbox", "tank", "battery", "rudder", "depth", "speed", "heading", "attitude"),
    *("position", "environment"),
)
_FRAMES_PER_POLL = 256


class Nmea2000Settings(DeviceSettings):
    """`interface`, `channel` and `options` are python-can's."""

    interface: str = "socketcan"
    channel: str = Field(min_length=1)
    options: dict[str, bool | int | float | str] = Field(default_factory=dict)
    ais: bool = False

    @field_validator("interface")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in can.VALID_INTERFACES:
            raise ValueError(
                f"is no interface of python-can; {suggest(name, can.VALID_INTERFACES)}"
            )
        return name

    @field_validator("channel")
    @classmethod
    def _resolve_port(cls, channel: str, info: ValidationInfo) -> str:
        if info.data.get("interface") != "slcan" or "://" in channel:
            return channel
        return str(TypeAdapter(RigPath).validate_python(channel, context=info.context))

    @property
    def bytes_per_s(self) -> float:
        return 400e3

    @property
    def hears_ais(self) -> bool:
        return self.ais

    def claims(self) -> list[str]:
        is_serial = self.interface == "slcan"
        return [f"the serial port {self.channel.partition('@')[0]}"] if is_serial else []


class Nmea2000(Driver[Nmea2000Settings]):
    Settings = Nmea2000Settings
    silence_s = 5.0

    def __init__(self, name: str, settings: Nmea2000Settings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        silence_libraries()
        self._streams = {subject: self.output(subject, READINGS) for subject in _SUBJECTS}
        self._streams["wind"] = self.output("wind", WIND)
        self._raw = self.output("raw", RAW_DATA)
        self._vessels = Vessels(self) if settings.ais else None
        self._fast = Joiner[Packet](
            FAST_PACKET_PATIENCE_NS,
            self._lose_unfinished,
            lambda: sink.reject("repeated frame of a fast packet"),
        )
        self._bus: CanBus | None = None
        # By source address: the lasting name that the device there has claimed.
        self._devices: dict[int, str] = {}
        self._sources: set[int] = set()

    def connect(self) -> None:
        self._bus = CanBus(
            self.settings.interface,
            self.settings.channel,
            self.settings.options,
            lambda: self.sink.reject("damaged input from the CAN adapter"),
        )

    def poll(self) -> bool:
        assert self._bus
        frames = 0
        while frames < _FRAMES_PER_POLL and (frame := self._bus.read(0 if frames else POLL_S)):
            frames += 1
            if frame.is_error_frame:
                self.sink.reject(can_frames.BUS_ERROR)
            elif not frame.is_extended_id or frame.is_remote_frame or frame.is_fd:
                self.sink.reject(can_frames.NOT_NMEA2000)
            else:
                # Only the kernel's stamps are known to be UTC.
                is_utc = self.settings.interface == "socketcan"
                arrival_ns = round(frame.timestamp * 1e9) if is_utc else time.time_ns()
                self.take(Packet(frame.arbitration_id, bytes(frame.data)), arrival_ns)
        if not frames:
            self._fast.expire(time.time_ns())
        return frames > 0

    def disconnect(self) -> None:
        self._fast.finish()
        self._devices.clear()  # addresses may change while we do not listen
        if self._bus:
            self._bus.close()
        self._bus = None

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes one SocketCAN `can_frame`, with its identifier big-endian."""
        try:
            frame = can_frames.unpack_frame(data)
        except ValueError as error:
            self.sink.reject(str(error))
        else:
            self.take(frame, arrival_ns)

    def take(self, packet: Packet, arrival_ns: int) -> None:
        """Takes a frame, or (if it has over 8 bytes) a message that a gateway has joined."""
        self._sources.add(packet.source)
        self._fast.expire(arrival_ns)
        if cause := self._why_dropped(packet.pgn):
            self.sink.reject(cause)
        elif len(packet.data) > 8 or not _is_fast(packet.pgn):
            self._write(packet, arrival_ns)
        elif len(packet.data) < 2:
            self.sink.reject(nmea2000.MALFORMED)
        else:
            counter, index, count = can_frames.fast_place(packet)
            key = packet.source, packet.pgn, counter
            if frames := self._fast.add(key, index, count, packet, arrival_ns):
                if whole := can_frames.join_fast(frames):
                    self._write(whole, arrival_ns)
                else:
                    self._lose(packet.pgn, BROKEN, arrival_ns)

    def status(self) -> dict[str, str]:
        vessels = self._vessels.status() if self._vessels else {}
        return {"senders_heard": str(len(self._sources))} | vessels

    def checks(self) -> Iterator[Check]:
        if self._sources:
            yield Check("bus", f"{len(self._sources)} devices send")

    def advice(self) -> str:
        channel = self.settings.channel
        if self.settings.interface == "socketcan":
            return (
                "check that the bus has power, and bring the interface up: sudo ip link set "
                f"{channel} up type can bitrate {BITRATE} listen-only on"
            )
        return f"check that the bus has power, the adapter's cable, and that you may open {channel}"

    def _why_dropped(self, pgn: int) -> str | None:
        if pgn not in nmea2000_ais.ALL:
            return None if pgn in nmea2000.KINDS else "frame of a PGN that is not kept"
        if not self._vessels:
            return "AIS frame, which with ais off is not kept"
        return None if pgn in nmea2000_ais.KEPT else "AIS frame of a kind that is not kept"

    def _write(self, message: Packet, stamp_ns: int) -> None:
        pgn, source = message.pgn, message.source
        try:
            found = (
                nmea2000.decode(message)
                if pgn in nmea2000.KINDS
                else nmea2000_ais.decode(message, self.context.ais_key)
            )
        except ValueError as error:
            self._lose(pgn, str(error), stamp_ns)
            return
        if isinstance(found, ais.Report):
            assert self._vessels
            self._vessels.write(found, stamp_ns)
            return
        if pgn == nmea2000.ADDRESS_CLAIM:
            self._devices[source] = message.data[::-1].hex()
        extras = {"pgn": str(pgn)}
        if source in self._devices:
            extras["device"] = self._devices[source]
        for each in found:
            output = self._streams["wind" if isinstance(each, Wind) else each.subject]
            emit_measurement(self, output, stamp_ns, each, str(source), extras)
        if pgn != nmea2000.WEATHER_STATION:
            raw = message.can_id.to_bytes(4) + message.data
            emit_raw(self, self._raw, stamp_ns, "nmea2000", raw)

    def _lose_unfinished(self, message: Attempt[Packet]) -> None:
        self._lose(message.newest.pgn, BROKEN, message.began_ns)

    def _lose(self, pgn: int, cause: str, at_ns: int) -> None:
        self.sink.reject(cause)
        for output in self._outputs_of(pgn):
            self.sink.gap(output, (at_ns, at_ns), 1, cause)

    def _outputs_of(self, pgn: int) -> list[Output]:
        if self._vessels and pgn in nmea2000_ais.KEPT:
            return [self._vessels.output]
        subject = nmea2000.KINDS[pgn].subject
        second = self._streams["wind"] if pgn == nmea2000.WEATHER_STATION else self._raw
        return [self._streams[subject], second] if subject else [second]


def _is_fast(pgn: int) -> bool:
    return pgn in nmea2000_ais.KEPT or 8 not in nmea2000.KINDS[pgn].lengths
