"""Finds who sends what in a capture, and picks one device's traffic from it."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from reeds_ros.errors import UsageError
from reeds_ros.recording.capture_traffic import CAN, UDP, Payload, Source
from reeds_ros.sensors import halo, velodyne

LIDAR = "Alpha Prime packets"
POSITIONS = "lidar position packets"
SPOKES = "radar spokes"
REPORTS = "radar reports"
BEACONS = "radar beacons"
CAN_FRAMES = "CAN frames"
NMEA0183 = "NMEA 0183 sentences"
NMEA2000 = "NMEA 2000 as text"
KVH = "KVH frames"

_PATTERNS = {
    NMEA0183: re.compile(rb"[$!][A-Z][A-Z0-9]{3,7},[ -~]{0,200}?(?:\*[0-9A-Fa-f]{2}|[\r\n])"),
    NMEA2000: re.compile(rb"(?:[ ,][0-9A-Fa-f]{2}){8}|[ #,][0-9A-Fa-f]{16}"),
    KVH: re.compile(rb"\xfe\x81\xff[\x55-\x57]"),
}
_TAIL_BYTES = 220  # so that a pattern is found however a serial server cuts its packets
_SEARCHED_BYTES = 1 << 16  # of each source
_MAX_SOURCES = 4096
_MAX_RADARS = 16
_LISTED = 8


@dataclass
class _Seen:
    kinds: set[str] = field(default_factory=set)
    searched_bytes: int = 0
    tail: bytes = b""


def kinds_in(data: bytes) -> list[str]:
    """What a stretch of a log or of a stream of bytes looks like."""
    return [kind for kind, pattern in _PATTERNS.items() if pattern.search(data)]


class Survey:
    """`port` and `sender` are the user's choice among the sources, if any."""

    def __init__(
        self, path: Path, payloads: Iterable[Payload], port: int | None, sender: str | None
    ) -> None:
        self._path, self._port, self._sender = path, port, sender
        self._sources: dict[Source, _Seen] = {}
        self._beacons: dict[str, halo.Beacon] = {}
        for source, _, data in payloads:
            if source not in self._sources:
                if len(self._sources) == _MAX_SOURCES:
                    self._forget_unknown()
                self._sources[source] = _Seen()
            self._look(source, data, self._sources[source])

    def contents(self) -> list[str]:
        found = [
            f"{kind} ({source})"
            for source, seen in self._sources.items()
            for kind in sorted(seen.kinds)
        ]
        unknown = [f"other data ({each})" for each, seen in self._sources.items() if not seen.kinds]
        return _first_few(found + unknown)

    def only(self, *kinds: str) -> Source | None:
        """The one source of any of these kinds. Raises UsageError if the choice leaves several."""
        found = [
            source
            for source in self._sending(*kinds)
            if self._port in (None, source.port) and self._sender in (None, source.sender)
        ]
        if len(found) > 1:
            raise UsageError(
                f"{self._path} holds {' or '.join(kinds)} from {len(found)} sources, which must "
                f"not be mixed: {'; '.join(_first_few([str(each) for each in found]))}. "
                "Choose one with --port or --sender"
            )
        return found[0] if found else None

    def lidar(self) -> set[Source]:
        """Its data packets, and its position packets if it is plain which those are."""
        if not (data := self.only(LIDAR)):
            return set()
        positions = [each for each in self._sending(POSITIONS) if each.sender == data.sender]
        lidars = [each for each in self._sending(LIDAR) if each.sender == data.sender]
        return {data, *positions} if len(lidars) == 1 else {data}

    def radar(self) -> tuple[set[Source], str | None]:
        """One channel's spokes and reports and the beacons, and the radar's serial number."""
        if not (main := self.only(SPOKES) or self._idle_channel()):
            return set(), None
        group = main.destination, main.port
        reports = self._sending(REPORTS)
        reports = [each for each in reports if each.sender == main.sender] or reports
        named = [
            (beacon, channel)
            for beacon in self._beacons.values()
            for channel in beacon.channels.values()
            if group in (channel.spokes, channel.reports)
        ]
        if not named:  # the reports are then surely this channel's only if there are no others
            return {main, *(reports if len(reports) == 1 else ())}, None
        beacon, channel = max(named, key=lambda pair: pair[0].address == main.sender)
        reports = [each for each in reports if (each.destination, each.port) == channel.reports]
        return {main, *reports, *self._sending(BEACONS)}, beacon.serial

    def _idle_channel(self) -> Source | None:
        return None if self._sending(SPOKES) else self.only(REPORTS)

    def _sending(self, *kinds: str) -> list[Source]:
        return [source for source, seen in self._sources.items() if seen.kinds & set(kinds)]

    def _look(self, source: Source, data: bytes, seen: _Seen) -> None:
        if source.protocol == CAN:
            seen.kinds.add(CAN_FRAMES)
        elif source.protocol == UDP and (kind := self._datagram_kind(data)):
            seen.kinds.add(kind)
        elif seen.searched_bytes < _SEARCHED_BYTES:
            seen.kinds.update(kinds_in(seen.tail + data))
            seen.searched_bytes += len(data)
            seen.tail = (seen.tail + data)[-_TAIL_BYTES:]

    def _datagram_kind(self, data: bytes) -> str | None:
        if velodyne.is_data_packet(data):
            try:
                velodyne.parse_packet(data)
            except ValueError as error:
                return f"Velodyne packets that are refused: {error}"
            return LIDAR
        with suppress(ValueError):
            if len(data) == velodyne.POSITION_BYTES and velodyne.parse_position(data):
                return POSITIONS
            if halo.is_beacon(data) and (beacon := halo.parse_beacon(data)).channels:
                if len(self._beacons) < _MAX_RADARS:
                    self._beacons[beacon.serial] = beacon
                return BEACONS
        return SPOKES if halo.is_spokes(data) else REPORTS if halo.is_report(data) else None

    def _forget_unknown(self) -> None:
        self._sources = {source: seen for source, seen in self._sources.items() if seen.kinds}
        if len(self._sources) > _MAX_SOURCES // 2:
            raise UsageError(
                f"{self._path} holds sensor data from over {_MAX_SOURCES // 2} sources"
            )


def _first_few(texts: list[str]) -> list[str]:
    return texts if len(texts) <= _LISTED else [*texts[:_LISTED], f"{len(texts) - _LISTED} more"]
