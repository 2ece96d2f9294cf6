"""A Velodyne Alpha Prime. It needs no handshake: it sends UDP for as long as it has power."""

import select
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address

import numpy as np

from reeds_ros.drivers.bag_sink import MAX_HEADER_NS
from reeds_ros.drivers.datagrams import Receiver, buffer_check
from reeds_ros.drivers.driver import POLL_S, Check, Context, Driver, LinkError
from reeds_ros.drivers.instrument_messages import READINGS, emit_measurement
from reeds_ros.drivers.settings import DeviceSettings, Port
from reeds_ros.drivers.sink import Sink
from reeds_ros.drivers.velodyne_clock import LidarClock
from reeds_ros.drivers.velodyne_messages import cloud_message, scan_message
from reeds_ros.log.messages import POINT_CLOUD, VELODYNE_SCAN
from reeds_ros.sensors.instruments import Readings
from reeds_ros.sensors.velodyne import (
    DUAL_RETURN,
    OTHER_MODEL,
    PACKET_BYTES,
    POSITION_BYTES,
    RETURN_MODES,
    parse_position,
)
from reeds_ros.sensors.velodyne_turns import Turn, Turns

BUFFER_BYTES = 32 << 20  # over a second of dual return

_SINGLE_BYTES_PER_S = 7.6e6
_MAX_PAUSE_S = 0.02
_STOPPED_S = 0.2
_STATUS_EVERY_NS = 10**9


class VelodyneSettings(DeviceSettings):
    """`listen` is an address of this host, and `address` the lidar's."""

    listen: IPv4Address = IPv4Address("0.0.0.0")
    port: Port = 2368
    position_port: Port | None = 8308
    address: IPv4Address | None = None
    dual_return: bool = False

    @property
    def bytes_per_s(self) -> float:
        return _SINGLE_BYTES_PER_S * (3 if self.dual_return else 1)

    @property
    def ports(self) -> list[int]:
        return list(dict.fromkeys(filter(None, (self.port, self.position_port))))

    def claims(self) -> list[str]:
        where = "" if self.listen.is_unspecified else f" of {self.listen}"
        return [f"UDP port {port}{where}" for port in self.ports]


class Velodyne(Driver[VelodyneSettings]):
    Settings = VelodyneSettings
    stamped_by_host = False

    def __init__(self, name: str, settings: VelodyneSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self._scans = self.output("packets", VELODYNE_SCAN, steady=True)
        self._points = self.output("points", POINT_CLOUD, stored=False)
        self._readings = self.output("status", READINGS)
        self._turns = Turns(self._write_turn, sink.reject)
        self._clock = LidarClock()
        self._receivers: list[Receiver] = []
        self._sender: int | None = None
        self._other_sender: int | None = None
        self._other_model: str | None = None
        self._heard_s = self._read_at_s = 0.0
        self._readings_ns = 0

    def connect(self) -> None:
        settings = self.settings
        self._sender = int(settings.address) if settings.address else None
        for port in settings.ports:
            try:
                receiver = Receiver((str(settings.listen), port), PACKET_BYTES, BUFFER_BYTES)
            except OSError as error:
                place = f"{settings.listen}:{port}"
                raise LinkError(f"cannot listen on {place}: {error.strerror}") from error
            self._receivers.append(receiver)

    def poll(self) -> bool:
        time.sleep(max(0.0, self._read_at_s - time.monotonic()))
        select.select(self._receivers, [], [], POLL_S)
        now_s, heard = time.monotonic(), self._receive()
        # Packets gather meanwhile, in a small part of the buffer: waking for each would cost more.
        full_in_s = self._receivers[0].buffer_bytes / (3 * _SINGLE_BYTES_PER_S)
        self._read_at_s = now_s + min(_MAX_PAUSE_S, full_in_s / 8)
        if heard:
            self._heard_s = time.monotonic()
        elif now_s - self._heard_s > _STOPPED_S:
            self._turns.flush()
        return heard

    def disconnect(self) -> None:
        with suppress(OSError):
            self._receive()
        for receiver in self._receivers:
            receiver.close()
        self._receivers = []
        self._turns.flush()

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes a data packet or a position packet."""
        self._take(data, arrival_ns)

    def status(self) -> dict[str, str]:
        turns, position = self._turns, self._clock.position
        facts = {"time_source": self._clock.state.state}
        if turns.mode is not None:
            facts |= {
                "return_mode": RETURN_MODES[turns.mode],
                "rpm": f"{turns.rpm:.0f}",
                "packet_period_us": f"{turns.period_us:.2f}",
                "reordered_packets": str(turns.reordered),
            }
        if position:
            facts["top_temperature_c"] = str(position.top_temperature_c)
            facts["bottom_temperature_c"] = str(position.bottom_temperature_c)
            facts["thermal_shutdown"] = str(position.thermal_shutdown).lower()
        if self._other_model:
            facts["refused"] = self._other_model
        return facts

    def checks(self) -> Iterable[Check]:
        yield buffer_check(BUFFER_BYTES)
        if self._other_model:
            fix = "connect an Alpha Prime, or record this lidar through its own ROS driver"
            yield Check("model", f"the packets are of {self._other_model}", fix)
        if self._other_sender is not None:
            finding = f"{IPv4Address(self._other_sender)} sends here too, and is ignored"
            fix = "give each lidar ports of its own, and check `address` in the rig file"
            yield Check("sender", finding, fix)
        if self._clock.position and self._clock.position.thermal_shutdown:
            fix = "shade and cool the unit, then switch it off and on"
            yield Check("temperature", "the unit has shut down from heat", fix)
        if self._turns.mode == DUAL_RETURN and not self.settings.dual_return:
            fix = "set `dual_return: true` in the rig file, so that disk space is reckoned for it"
            yield Check("return mode", "the unit sends dual returns", fix)
        if self._turns.mode is not None:
            fix = (
                "wire PPS and an RMC sentence from the GNSS receiver to the unit, and have it send "
                "position packets to `position_port`"
            )
            state = self._clock.state
            yield Check("clock", state.state, None if state.locked else fix)

    def advice(self) -> str:
        return (
            "check its power and cable, that its web page names this host and UDP port "
            f"{self.settings.port} as the destination, and that no firewall is in the way"
        )

    def _receive(self) -> bool:
        heard = False
        for receiver in reversed(self._receivers):  # the state of PPS comes before what it stamps
            for data, arrival_ns, sender in receiver.read():
                if sender != self._sender and self._sender is not None:
                    self._other_sender = sender
                    self.sink.reject("another sender")
                elif self._take(data, arrival_ns):
                    self._sender, heard = sender, True
        return heard

    def _take(self, data: bytes, arrival_ns: int) -> bool:
        """True for a data packet of this model."""
        try:
            if len(data) != POSITION_BYTES:
                self._turns.add(data, arrival_ns)
                return True
            self._take_position(data, arrival_ns)
        except ValueError as error:
            self.sink.reject(cause := str(error))
            if cause.startswith(OTHER_MODEL):
                self._other_model = cause
        return False

    def _take_position(self, data: bytes, arrival_ns: int) -> None:
        position, before = parse_position(data), self._clock.position
        self._clock.hear(position, arrival_ns)
        state = position.pps, position.thermal_shutdown
        is_due = not 0 <= arrival_ns - self._readings_ns < _STATUS_EVERY_NS
        if is_due or not before or state != (before.pps, before.thermal_shutdown):
            self._readings_ns = arrival_ns
            readings = {
                "pps_state": position.pps,
                "thermal_shutdown": position.thermal_shutdown,
                "top_temperature_c": position.top_temperature_c,
                "bottom_temperature_c": position.bottom_temperature_c,
            }
            emit_measurement(self, self._readings, arrival_ns, Readings("status", readings), "")

    def _write_turn(self, turn: Turn) -> None:
        shift_us = self._clock.utc_minus_unit_us(turn)
        times_us, _, _, packets = zip(*turn.packets, strict=True)
        stamps_ns = ((np.array(times_us, np.int64) + shift_us) * 1000).clip(0, MAX_HEADER_NS)
        stamp_ns = int(stamps_ns[0])
        self.sink.clock(stamp_ns, self._clock.state)
        for loss in turn.losses:
            start_ns, end_ns = ((time_us + shift_us) * 1000 for time_us in loss.span_us)
            self.sink.gap(
                self._scans,
                (start_ns, end_ns),
                loss.turns,
                "packets did not arrive",
                packets=loss.packets,
                estimated=loss.estimated,
            )
        scan = scan_message(self.name, stamps_ns, packets)
        self.sink.write(self._scans, stamp_ns, scan, packets=len(packets))
        self.sink.show(self._points, partial(cloud_message, self.name, stamp_ns, packets))
