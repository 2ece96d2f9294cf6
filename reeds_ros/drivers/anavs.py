"""The ANavS GNSS receiver: binary solutions, NMEA sentences, or both on one link."""

from collections.abc import Iterable

import numpy as np
from pydantic import Field, FiniteFloat

from reeds_ros.drivers.driver import Check, Context
from reeds_ros.drivers.gnss_clock import IMPOSSIBLE_TIME, is_possible
from reeds_ros.drivers.gnss_sentences import GnssSentences
from reeds_ros.drivers.gnss_streams import Rank
from reeds_ros.drivers.links import LinkDriver, LinkSettings
from reeds_ros.drivers.sink import Sink
from reeds_ros.log import Transform
from reeds_ros.sensors.anavs import WRONG_LAYOUT, Frame, Splitter, read_solution
from reeds_ros.sensors.nmea0183 import parse_line
from reeds_ros.sensors.timescales import GPS_MINUS_UTC_S, gps_to_utc_ns

NOT_GNSS = "not a GNSS sentence"

_QUALITIES = {1: "single", 2: "differential", 4: "RTK fixed", 5: "RTK float", 6: "estimated"}


class AnavsSettings(LinkSettings):
    """`antennas_m` are in the device's frame, whose origin is the point that the fix is of."""

    gps_minus_utc_s: int = Field(default=GPS_MINUS_UTC_S, ge=0, le=60)
    antennas_m: tuple[tuple[FiniteFloat, FiniteFloat, FiniteFloat], ...] = Field(
        default=(), max_length=3
    )

    @property
    def bytes_per_s(self) -> float:
        return 400e3

    def transforms(self, name: str) -> list[Transform]:
        transforms = super().transforms(name)
        for number, place_m in enumerate(self.antennas_m, 1):
            device_from_antenna = np.eye(4)
            device_from_antenna[:3, 3] = place_m
            transforms.append(Transform(name, f"{name}_antenna_{number}", device_from_antenna))
        return transforms


class Anavs(LinkDriver[AnavsSettings]):
    Settings = AnavsSettings
    stamped_by_host = False

    def __init__(self, name: str, settings: AnavsSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self._gnss = GnssSentences(self, keep_raw=True)
        self._splitter = Splitter()
        self._arrival_ns = 0
        self._taken = self._wrong_layouts = 0

    def poll(self) -> bool:
        """Only what is understood counts as heard."""
        before = self._taken
        super().poll()
        return self._taken > before

    def feed(self, data: bytes, arrival_ns: int) -> None:
        self._arrival_ns = arrival_ns
        self._take(self._splitter.feed(data))

    def disconnect(self) -> None:
        super().disconnect()
        self._take(self._splitter.feed(b"", last=True))
        self._gnss.finish()

    @property
    def warning(self) -> str | None:
        if self._wrong_layouts:
            return f"{self._wrong_layouts} binary solutions are of an unknown layout"
        return None if self._gnss.has_fix else "it has no fix"

    def status(self) -> dict[str, str]:
        quality = self._gnss.quality(self._gnss.clock.now_ns(self._arrival_ns))
        facts = {"fix": _QUALITIES.get(quality.code, "yes") if self._gnss.has_fix else "none"}
        if quality.satellites >= 0:
            facts["satellites"] = str(quality.satellites)
        return facts

    def checks(self) -> Iterable[Check]:
        if self._wrong_layouts:
            yield Check(
                "layout",
                f"{self._wrong_layouts} binary solutions are too short or contradict themselves",
                "this firmware's layout is not the one known; switch the receiver to NMEA",
            )
        if not self._gnss.clock.is_set:
            return
        facts = self.status()
        finding = facts["fix"] + (
            f", {facts['satellites']} satellites" if "satellites" in facts else ""
        )
        fix = "give the antennas open sky, and check their cables"
        yield Check("fix", finding, None if self._gnss.has_fix else fix)
        ahead_s = self._gnss.clock.ahead_of_host_ns / 1e9
        fix = "set this host's clock, through PTP from a grandmaster that keeps UTC"
        # The receiver may count UTC, or there may have been another leap second.
        offset_s = self.settings.gps_minus_utc_s + round(ahead_s)
        if offset_s in (0, GPS_MINUS_UTC_S, GPS_MINUS_UTC_S + 1):
            fix += f"; if it is right, set gps_minus_utc_s: {offset_s}"
        finding = f"the receiver's stamps minus this host's time: {ahead_s:+.3f} s"
        yield Check("clock", finding, None if self._gnss.clock.agrees else fix)

    def _take(self, pieces: list[Frame | bytes | str]) -> None:
        for piece in pieces:
            try:
                if isinstance(piece, str):
                    self.sink.reject(piece)
                elif isinstance(piece, Frame):
                    self._taken += 1
                    self._solution(piece)
                elif self._gnss.take(parse_line(piece), self._arrival_ns):
                    self._taken += 1
                else:
                    self.sink.reject(NOT_GNSS)
            except ValueError as error:
                self._wrong_layouts += str(error) == WRONG_LAYOUT
                self.sink.reject(str(error))

    def _solution(self, frame: Frame) -> None:
        solution, gnss, streams = read_solution(frame), self._gnss, self._gnss.streams
        stamp_ns = gps_to_utc_ns(solution.week, solution.seconds, self.settings.gps_minus_utc_s)
        if not is_possible(stamp_ns):
            raise ValueError(IMPOSSIBLE_TIME)
        gnss.observe(stamp_ns, self._arrival_ns)
        gnss.has_fix = solution.position.is_known
        gnss.report_clock(stamp_ns)
        epoch = Rank.BINARY, stamp_ns, self._arrival_ns
        if streams.fixes.admit(*epoch):
            streams.write_fix(
                stamp_ns,
                solution.position,
                gnss.quality(stamp_ns),
                {"height_from": "ECEF"} if solution.height_from_ecef else {},
                result_code=solution.result_code,
                approximate=True,  # they are the deviations of the baseline to the RTK station
            )
        if streams.attitudes.admit(*epoch, twice=True):
            streams.write_attitude(stamp_ns, solution.attitude)
        if streams.velocities.admit(*epoch, twice=True):
            streams.write_velocity(stamp_ns, solution.velocity)
        gnss.write_raw(stamp_ns, "anavs", frame.data)
