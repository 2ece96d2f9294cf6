"""Turns a GNSS receiver's NMEA sentences into streams, on any driver that may hear them."""

import math
from dataclasses import dataclass, replace
from typing import Any

from reeds_ros.drivers.driver import Driver
from reeds_ros.drivers.gnss_clock import AGREEMENT_NS, IMPOSSIBLE_TIME, ReceiverClock, is_possible
from reeds_ros.drivers.gnss_streams import FRESH_NS, GnssStreams, Rank
from reeds_ros.drivers.instrument_messages import RAW_DATA, emit_raw
from reeds_ros.sensors.gnss import KINDS, UNKNOWN, Position, Quality, Report, Velocity, read_report
from reeds_ros.sensors.nmea0183 import Sentence
from reeds_ros.sensors.timescales import on_nearest_day_ns

_MAX_WAITING = 1000


@dataclass(frozen=True)
class _Heard:
    line: bytes
    report: Report
    arrival_ns: int

    @property
    def rank(self) -> Rank:
        return Rank.UNTIMED if self.report.time_of_day_ns is None else Rank.SENTENCE


class GnssSentences:
    """Declares fix, attitude, velocity and status on the driver; with `keep_raw`, raw too.

    Stamps are the receiver's. Unless the driver is `stamped_by_host`, their state goes to its sink.
    """

    def __init__(self, driver: Driver[Any], *, keep_raw: bool = False) -> None:
        self.streams = GnssStreams(driver)
        self.clock = ReceiverClock()
        self.has_fix = False
        self._driver = driver
        self._raw = driver.output("raw", RAW_DATA) if keep_raw else None
        # Until the date is known; then None.
        self._waiting: list[_Heard] | None = []
        # Each with its stamp.
        self._gga: tuple[int, Quality] | None = None
        self._gst = 0, UNKNOWN
        self._epoch_ns: int | None = None
        # The first RMC's position is kept until it is plain that no GGA comes with it.
        self._first_rmc: tuple[int, _Heard] | None = None
        self._lacks_gga = False

    def take(self, sentence: Sentence, arrival_ns: int) -> bool:
        """False if it is no GNSS sentence. One that is malformed is counted here."""
        if sentence.kind not in KINDS:
            return False
        try:
            heard = _Heard(sentence.line, read_report(sentence), arrival_ns)
        except ValueError as error:
            self._driver.sink.reject(str(error))
            return True
        if self._waiting is None:
            self._handle(heard)
        else:
            self._wait_for_date(self._waiting, heard)
        return True

    def finish(self) -> None:
        """Writes what is held back. More sentences may follow."""
        if self._waiting:
            self._release()
        self._write_first_rmc()
        self.streams.settle()

    def observe(self, stamp_ns: int, arrival_ns: int) -> None:
        """Takes a time whose date is known, and dates by it the sentences that were waiting."""
        self.clock.observe(stamp_ns, arrival_ns)
        if self._waiting is not None:
            self._release()

    def quality(self, stamp_ns: int) -> Quality:
        """What GGA said at about that time. Nothing else tells the RTK state."""
        return self._gga[1] if self._gga and abs(stamp_ns - self._gga[0]) < FRESH_NS else Quality()

    def report_clock(self, stamp_ns: int) -> None:
        if not self._driver.stamped_by_host:
            self._driver.sink.clock(*self.clock.state(stamp_ns, self.has_fix))

    def write_raw(self, stamp_ns: int, layout: str, data: bytes) -> None:
        if self._raw:
            emit_raw(self._driver, self._raw, stamp_ns, layout, data)

    def _wait_for_date(self, waiting: list[_Heard], heard: _Heard) -> None:
        """The host's date serves if its time of day is the receiver's, or if no other comes."""
        waiting.append(heard)
        report, arrival_ns = heard.report, heard.arrival_ns
        if report.time_of_day_ns is not None:
            stamp_ns = self._stamp_ns(report, arrival_ns)
            dated = report.midnight_ns is not None or abs(stamp_ns - arrival_ns) < AGREEMENT_NS
            if dated and is_possible(stamp_ns):
                self.observe(stamp_ns, arrival_ns)
                return
        if len(waiting) == _MAX_WAITING or abs(arrival_ns - waiting[0].arrival_ns) > FRESH_NS:
            self._release()

    def _release(self) -> None:
        waiting, self._waiting = self._waiting or [], None
        for heard in waiting:
            self._handle(heard)

    def _handle(self, heard: _Heard) -> None:
        report, arrival_ns = heard.report, heard.arrival_ns
        stamp_ns = self._stamp_ns(report, arrival_ns)
        if heard.rank == Rank.SENTENCE:
            if not is_possible(stamp_ns):
                self._driver.sink.reject(IMPOSSIBLE_TIME)
                return
            self.clock.observe(stamp_ns, arrival_ns)
        if report.deviations_m:
            self._gst = stamp_ns, report.deviations_m
        if report.position:
            self._position(stamp_ns, heard, report.position)
        if report.attitude and self.streams.attitudes.admit(heard.rank, stamp_ns, arrival_ns):
            self.streams.write_attitude(stamp_ns, report.attitude)
        if report.velocity:
            self._velocity(heard.rank, stamp_ns, arrival_ns, report.velocity)
        if report.position or report.attitude:
            self.report_clock(stamp_ns)
        self.write_raw(stamp_ns, "nmea0183", heard.line)

    def _stamp_ns(self, report: Report, arrival_ns: int) -> int:
        if report.time_of_day_ns is None:
            return self.clock.now_ns(arrival_ns)
        if report.midnight_ns is None:
            return on_nearest_day_ns(report.time_of_day_ns, self.clock.now_ns(arrival_ns))
        return report.midnight_ns + report.time_of_day_ns

    def _position(self, stamp_ns: int, heard: _Heard, position: Position) -> None:
        self.has_fix = position.is_known
        self._epoch_ns = stamp_ns if heard.rank == Rank.SENTENCE else None
        if heard.report.quality:
            self._gga, self._first_rmc = (stamp_ns, heard.report.quality), None
            self._write_fix(stamp_ns, heard)
        elif self._gga is None:
            self._write_first_rmc()
            if self._lacks_gga:
                self._write_fix(stamp_ns, heard)
            else:
                self._first_rmc = stamp_ns, heard

    def _write_first_rmc(self) -> None:
        if self._first_rmc:
            self._write_fix(*self._first_rmc)
            self._first_rmc, self._lacks_gga = None, True

    def _write_fix(self, stamp_ns: int, heard: _Heard) -> None:
        position, quality = heard.report.position, heard.report.quality or Quality()
        if not (position and self.streams.fixes.admit(heard.rank, stamp_ns, heard.arrival_ns)):
            return
        gst_ns, deviations_m = self._gst
        if abs(stamp_ns - gst_ns) < FRESH_NS:
            position = replace(position, deviations_m=deviations_m)
        extras = {}
        if not math.isnan(quality.height_above_sea_m):
            extras["height_above_sea_m"] = str(quality.height_above_sea_m)
        self.streams.write_fix(stamp_ns, position, quality, extras, approximate=gst_ns != stamp_ns)

    def _velocity(self, rank: Rank, stamp_ns: int, arrival_ns: int, velocity: Velocity) -> None:
        if rank == Rank.UNTIMED and self._epoch_ns is not None:
            # VTG has no time, but belongs to an epoch: the last, unless that one's GGA is lost.
            period_ns = self.streams.fixes.cadence.period_ns or FRESH_NS
            epochs = max(math.floor((stamp_ns - self._epoch_ns) / period_ns + 0.25), 0)
            rank, stamp_ns = Rank.SENTENCE, self._epoch_ns + round(epochs * period_ns)
        if self.streams.velocities.admit(rank, stamp_ns, arrival_ns, twice=True):
            self.streams.write_velocity(stamp_ns, velocity)
