"""A Simrad Halo radar. It is found, steered and heard by multicast."""

import select
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from ipaddress import IPv4Address
from operator import itemgetter
from typing import Literal

import numpy as np
from pydantic import Field, field_validator

from reeds_ros.drivers.datagrams import Receiver, buffer_check
from reeds_ros.drivers.driver import POLL_S, Check, Context, Driver, LinkError
from reeds_ros.drivers.halo_control import Control
from reeds_ros.drivers.halo_messages import picture_message, scan_message
from reeds_ros.drivers.instrument_messages import RAW_DATA, emit_raw
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.drivers.sink import Sink
from reeds_ros.log import messages
from reeds_ros.log.messages import RADAR_SCAN, RADAR_SPOKES
from reeds_ros.sensors import halo
from reeds_ros.sensors.halo import State
from reeds_ros.sensors.halo_sequence import SpokeSequence, Timed
from reeds_ros.sensors.halo_turns import RadarTurn, RadarTurns

BUFFER_BYTES = 4 << 20  # some seconds of spokes

_DISCOVERY_S = 3.0
_ASK_EVERY_S = 0.5
_MAX_RADARS = 8
_NO_SPOKES_NS = 5 * 10**9  # longer than it takes to spin up


class HaloSettings(DeviceSettings):
    """`interface` is this host's address on the radar's network."""

    interface: IPv4Address
    transmit: bool = False
    range_m: float | None = Field(default=None, ge=50, le=72_704)
    channel: Literal["A", "B"] = "A"
    serial_number: str | None = None

    @field_validator("interface")
    @classmethod
    def _is_one_interface(cls, address: IPv4Address) -> IPv4Address:
        if address.is_unspecified or address.is_multicast:
            raise ValueError("should be this host's own address on the radar's network")
        return address

    @property
    def bytes_per_s(self) -> float:
        return 1.2e6  # at 60 rpm

    def claims(self) -> list[str]:
        radar = f"radar {self.serial_number}" if self.serial_number else "the radar"
        return [f"channel {self.channel} of {radar} at {self.interface}"]


class Halo(Driver[HaloSettings]):
    Settings = HaloSettings
    silence_s = 5.0  # in standby it reports every two seconds

    def __init__(self, name: str, settings: HaloSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self._spokes = self.output("spokes", RADAR_SPOKES)
        self._reports = self.output("reports", RAW_DATA)
        self._scan = self.output("scan", RADAR_SCAN, stored=False)
        self._picture = self.output("picture", messages.IMAGE, stored=False)
        self._sequence = SpokeSequence(self._write_spokes, sink.reject)
        self._turns = RadarTurns()
        self._control = Control(
            transmit=self.settings.transmit and not context.probing,
            range_m=None if context.probing else self.settings.range_m,
        )
        self._facts: dict[str, float | str] = {}
        self._serials: frozenset[str] = frozenset()
        self._beacon: halo.Beacon | None = None
        self._channel: halo.Channel | None = None
        self._receivers: dict[halo.Endpoint, Receiver] = {}
        self._sender: socket.socket | None = None
        # When spokes last came or were not due, and when the radar was last heard.
        self._content_ns = self._heard_ns = 0

    def connect(self) -> None:
        interface = str(self.settings.interface)
        self._sender = sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            sender.bind((interface, 0))
        except OSError as error:
            raise LinkError(f"no interface of this host has the address {interface}") from error
        sender.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(interface))
        sender.settimeout(POLL_S)
        self._listen([halo.DISCOVERY])
        ask_s = time.monotonic()
        deadline_s = ask_s + _DISCOVERY_S
        while not self._channel:
            if (now_s := time.monotonic()) >= ask_s:
                sender.sendto(halo.DISCOVER, halo.DISCOVERY)
                ask_s = now_s + _ASK_EVERY_S
            self._receive()
            if not self._channel and now_s > deadline_s:
                raise LinkError(self._why_not_found())

    def poll(self) -> bool:
        heard = self._receive()
        self._send(self._control.due(time.monotonic()))
        return heard

    def disconnect(self) -> None:
        with suppress(OSError):
            self._receive(timeout_s=0)
        with suppress(OSError):  # the link is down, and without keep-alives the radar stops itself
            self._send(self._control.leave())
        self._listen([])
        if self._sender:
            self._sender.close()
        self._sender = self._channel = None
        self._sequence.flush()
        self._show(self._turns.flush())
        if self.warning and self._facts.get("state") == State.TRANSMIT:
            span_ns = self._content_ns, self._heard_ns
            self.sink.gap(self._spokes, span_ns, 0, "datagrams did not arrive", estimated=True)
        self._content_ns = self._heard_ns = 0

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes a beacon, or a datagram of the chosen channel's spokes or reports."""
        self._take(data, arrival_ns)

    @property
    def warning(self) -> str | None:
        if self._heard_ns - self._content_ns > _NO_SPOKES_NS:
            return f"no spokes come, and its state is {self.status()['state']}"
        return None

    def status(self) -> dict[str, str]:
        facts = {name: str(value) for name, value in self._facts.items()}
        states = {str(state.value): state.name.lower().replace("_", " ") for state in State}
        facts["state"] = states.get(facts.get("state", ""), "unknown")
        if facts["state"] == "transmit":
            facts["rpm"] = f"{self._sequence.rpm:.0f}"
        if beacon := self._beacon:
            facts |= {"serial_number": beacon.serial, "address": beacon.address}
        return facts

    def checks(self) -> Iterable[Check]:
        yield buffer_check(BUFFER_BYTES)
        if len(self._serials) > 1 and not self.settings.serial_number:
            finding = f"several radars answer: {', '.join(sorted(self._serials))}"
            yield Check("choice of radar", finding, "set `serial_number` in the rig file")
        if "state" in self._facts:
            will = "will" if self.settings.transmit else "will not"
            state = self.status()["state"]
            yield Check("radar", f"its state is {state}; a recording {will} make it transmit")

    def advice(self) -> str:
        return (
            f"check its power and cable, that {self.settings.interface} is this host's address on "
            "its network, and that switches and the firewall pass multicast"
        )

    def _why_not_found(self) -> str:
        serial = self.settings.serial_number
        if self._beacon and self.settings.channel not in self._beacon.channels:
            return f"radar {self._beacon.serial} has no channel {self.settings.channel}"
        if serial and (others := self._serials - {serial}):
            return f"radar {serial} does not answer; these do: {', '.join(sorted(others))}"
        return f"no radar answers at {self.settings.interface}"

    def _listen(self, endpoints: list[halo.Endpoint]) -> None:
        for endpoint in self._receivers.keys() - endpoints:
            self._receivers.pop(endpoint).close()
        for endpoint in set(endpoints) - self._receivers.keys():
            try:
                self._receivers[endpoint] = Receiver(
                    endpoint, halo.MAX_DATAGRAM_BYTES, BUFFER_BYTES, str(self.settings.interface)
                )
            except OSError as error:
                place = ":".join(map(str, endpoint))
                raise LinkError(f"cannot listen on {place}: {error.strerror}") from error

    def _send(self, commands: list[bytes]) -> None:
        if self._sender and self._channel:
            for command in commands:
                self._sender.sendto(command, self._channel.commands)

    def _receive(self, timeout_s: float = POLL_S) -> bool:
        receivers = list(self._receivers.values())
        select.select(receivers, [], [], timeout_s)
        now_ns = time.time_ns()
        arrived = [each for receiver in receivers for each in receiver.read()]
        heard = [self._take(data, at_ns) for data, at_ns, _ in sorted(arrived, key=itemgetter(1))]
        if not arrived:
            self._sequence.advance(now_ns)
        if any(heard) and self._beacon:  # a radar may come back with other groups
            self._channel = channel = self._beacon.channels.get(self.settings.channel)
            self._listen([halo.DISCOVERY, *([channel.spokes, channel.reports] if channel else [])])
        return any(heard)

    def _take(self, data: bytes, arrival_ns: int) -> bool:
        """True if it came from the radar. Nothing else is stored, since it may carry AIS."""
        try:
            if halo.is_spokes(data):
                self._sequence.add(data, arrival_ns)
                self._content_ns = arrival_ns
                return True
            if halo.is_report(data):
                self._take_report(halo.parse_report(data))
            elif not (halo.is_beacon(data) and self._take_beacon(halo.parse_beacon(data))):
                if data != halo.DISCOVER:
                    self.sink.reject("other traffic")
                return False
        except ValueError as error:
            self.sink.reject(str(error))
            return False
        is_due = self.settings.transmit or self._facts.get("state") == State.TRANSMIT
        if not (is_due and self._content_ns):
            self._content_ns = arrival_ns
        self._heard_ns = arrival_ns
        emit_raw(self, self._reports, arrival_ns, halo.FORMAT, data)
        return True

    def _take_beacon(self, beacon: halo.Beacon) -> bool:
        """Keeps to the radar that is named, or else to the first that answers."""
        if not beacon.channels:
            return False
        if len(self._serials) < _MAX_RADARS:
            self._serials |= {beacon.serial}
        if is_ours := beacon.serial == (
            self.settings.serial_number or (self._beacon or beacon).serial
        ):
            self._beacon = beacon
        return is_ours

    def _take_report(self, facts: dict[str, float | str]) -> None:
        self._facts = self._facts | facts  # a new one, since `status` reads it on another thread
        if "range_m" in facts:
            self._control.hear_range(float(facts["range_m"]))
        if "state" in facts:
            self._control.hear_state(int(facts["state"]))
            if facts["state"] != State.TRANSMIT:
                self._sequence.restart()
                self._show(self._turns.flush())

    def _write_spokes(self, timed: Timed) -> None:
        if loss := timed.loss:
            cause = "datagrams did not arrive"
            self.sink.gap(
                self._spokes, loss.span_ns, loss.datagrams, cause, estimated=loss.estimated
            )
        doppler_mode = int(self._facts.get("doppler_mode", halo.DOPPLER_UNKNOWN))
        self.emit(
            self._spokes,
            timed.stamp_ns,
            spoke_period_s=timed.spoke_period_ns / 1e9,
            doppler_mode=doppler_mode,
            format=halo.FORMAT,
            extras=[],
            data=np.frombuffer(timed.data, np.uint8),
        )
        stamp_ns, period_ns = timed.stamp_ns, timed.spoke_period_ns
        self._show(self._turns.add(timed.spokes, stamp_ns, period_ns, doppler_mode))

    def _show(self, turns: list[RadarTurn]) -> None:
        for turn in turns:
            self.sink.show(self._scan, partial(scan_message, self.name, turn))
            self.sink.show(self._picture, partial(picture_message, self.name, turn))
