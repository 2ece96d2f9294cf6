"""Watches this host's ptp4l through `pmc`, and says whether the host's clock can be trusted."""

import math
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field, PositiveFloat

from reeds_ros.drivers.driver import POLL_S, Check, Context, Driver, LinkError
from reeds_ros.drivers.settings import DeviceSettings, RigPath
from reeds_ros.drivers.sink import Clock, ClockSource, Sink
from reeds_ros.log.messages import CLOCK_STATUS
from reeds_ros.sensors.pmc import FOLLOWING, LEADING, NO_ANSWER, QUERIES, PtpStatus, read_status

_PERIOD_S = 0.5
# pmc waits only 0.1 s for answers, so on a busy host one query may fail for no fault of ptp4l's.
_PATIENCE_S = 2.0
_SLACK_S = 0.5
_MISSED_SYNCS = 4


class PtpSettings(DeviceSettings):
    """`free_running` accepts a follower that never steers its clock, and is for tests."""

    socket: RigPath = Path("/var/run/ptp4l")
    domain: int = Field(default=0, ge=0, le=255)
    grandmaster: bool = False
    max_offset_s: PositiveFloat = 0.001
    free_running: bool = False

    @property
    def bytes_per_s(self) -> float:
        return 1e3

    def claims(self) -> list[str]:
        return ["the watch on the PTP clock"]


@dataclass(frozen=True)
class _Fault:
    cause: str
    fix: str


class Ptp(Driver[PtpSettings]):
    Settings = PtpSettings
    silence_s = 3 * _PATIENCE_S
    stamped_by_host = False

    def __init__(self, name: str, settings: PtpSettings, sink: Sink, context: Context) -> None:
        super().__init__(name, settings, sink, context)
        self._status = self.output("status", CLOCK_STATUS, steady=True)
        self._clock = Clock(ClockSource.PTP)
        self._fault: _Fault | None = None
        self._good_ns: int | None = None
        self._due_s = self._answered_s = 0.0

    def connect(self) -> None:
        self._due_s = self._answered_s = time.monotonic()
        while not self.poll():
            pass

    def poll(self) -> bool:
        if (wait_s := self._due_s - time.monotonic()) > 0:
            time.sleep(min(wait_s, POLL_S))
            return False
        try:
            asked_ns = time.time_ns()
            if status := self._ask():
                self._take(status, asked_ns, time.time_ns())
                self._answered_s = time.monotonic()
                self._due_s = max(self._due_s + _PERIOD_S, self._answered_s + POLL_S)
            elif time.monotonic() - self._answered_s > _PATIENCE_S:
                raise LinkError(f"ptp4l does not answer in domain {self.settings.domain}")
            else:
                self._due_s = time.monotonic() + POLL_S
        except (LinkError, OSError) as error:
            self._fault = None
            offset_s = self._clock.ptp_minus_utc_s
            extras = {"cause": str(error)}
            clock = Clock(ClockSource.PTP, False, "NO_DAEMON", math.nan, offset_s, extras)
            self._report(clock, time.time_ns())
            raise LinkError(str(error)) from error
        return status is not None

    def disconnect(self) -> None:
        """Nothing stays open between queries."""

    def feed(self, data: bytes, arrival_ns: int) -> None:
        """Takes all that one run of pmc printed."""
        try:
            self._take(read_status(data.decode(errors="replace")), arrival_ns, arrival_ns)
        except ValueError:
            self.sink.reject(NO_ANSWER)

    def status(self) -> dict[str, str]:
        clock = self._clock
        return {"state": clock.state, **clock.extras}

    def checks(self) -> Iterable[Check]:
        if self._fault:
            yield Check("clock", self._fault.cause, self._fault.fix)

    def advice(self) -> str:
        return (
            "install linuxptp and start ptp4l (config/ptp has examples); the keys socket and "
            "domain must match its uds_address and domainNumber; if you may not use the socket, "
            "run ptp4l with a group of yours (Group= in its systemd unit)"
        )

    def _ask(self) -> PtpStatus | None:
        # Debian leaves sbin off the path of ordinary users.
        path = os.pathsep.join([*os.get_exec_path(), "/usr/local/sbin", "/usr/sbin"])
        if not (pmc := shutil.which("pmc", path=path)):
            raise LinkError("the program pmc is not installed")
        server = str(self.settings.socket)
        # pmc exits with 0 whatever is wrong with the socket.
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as trial:
            try:
                trial.connect(server)
            except OSError as error:
                raise LinkError(f"no ptp4l at {server}: {error.strerror or error}") from error
        # Left to itself, pmc puts its own socket where only root may.
        with tempfile.TemporaryDirectory(prefix="reeds-pmc-") as folder:
            command = [pmc, "-u", "-b", "0", "-d", str(self.settings.domain), "-s", server]
            command += ["-i", f"{folder}/pmc", *(f"GET {query}" for query in QUERIES)]
            try:
                done = subprocess.run(
                    command, capture_output=True, timeout=_PATIENCE_S, check=False
                )
                status = read_status(done.stdout.decode(errors="replace"))
            except (subprocess.TimeoutExpired, ValueError):
                return None
        # The time properties are asked for last, so without them the answer was cut short.
        return None if status.ptp_minus_utc_s is None else status

    def _take(self, status: PtpStatus, asked_ns: int, now_ns: int) -> None:
        if status.state in FOLLOWING:
            self._fault = self._follower_fault(status, asked_ns, now_ns)
        else:
            leads = status.state in LEADING and not status.has_other_master
            self._fault = None if leads and self.settings.grandmaster else _no_master(leads)
        if not self._fault:
            if status.state in FOLLOWING and self._clock.locked and self._good_ns:
                # The port goes on following for seconds after the last Sync.
                self._good_ns = max(self._good_ns, min(_last_sync_ns(status), now_ns))
            else:
                self._good_ns = now_ns
        self._report(clock := self._clock_of(status), now_ns)
        self.sink.write(self._status, now_ns, clock.message(now_ns, self.name, []))

    def _clock_of(self, status: PtpStatus) -> Clock:
        follows, locked = status.state in FOLLOWING, not self._fault
        offset_s = status.offset_ns / 1e9 if locked or (follows and status.ingress_ns) else math.nan
        # With no master, ptp4l tells its own timescale, though its clock still runs on the old one.
        timescale_s = (status if follows or locked else self._clock).ptp_minus_utc_s
        extras = {"grandmaster": status.grandmaster}
        if follows and status.path_delay_ns is not None:
            extras["path_delay_s"] = f"{status.path_delay_ns / 1e9:.9f}"
        if timescale_s is not None:
            extras["ptp_minus_utc_s"] = str(timescale_s)
        if self._fault:
            extras["cause"] = self._fault.cause
        return Clock(ClockSource.PTP, locked, status.state, offset_s, timescale_s, extras)

    def _report(self, clock: Clock, now_ns: int) -> None:
        self._clock = clock
        self.sink.clock(now_ns if clock.locked else min(self._good_ns or now_ns, now_ns), clock)

    def _follower_fault(self, status: PtpStatus, asked_ns: int, now_ns: int) -> _Fault | None:
        settled = status.state == "SLAVE" or self.settings.free_running
        if not (settled and status.ingress_ns):
            return _Fault(
                "the clock is not yet steered to its master",
                "wait a minute; if it lasts, take free_running out of ptp4l's configuration",
            )
        if abs(status.offset_ns) > self.settings.max_offset_s * 1e9:
            return _Fault(
                f"the clock is {status.offset_ns / 1e9:+.6f} s from its master",
                "wait for it to settle; use hardware time stamps and a switch that knows PTP",
            )
        sync_ns = _last_sync_ns(status)
        oldest_ns = asked_ns - (_MISSED_SYNCS * status.sync_interval_s + _SLACK_S) * 1e9
        if not oldest_ns <= sync_ns <= now_ns + _SLACK_S * 1e9:
            return _Fault(
                f"the system clock is {(now_ns - sync_ns) / 1e9:+.1f} s from the last Sync",
                "check the master; start phc2sys (config/ptp has a unit), and stop any NTP client",
            )
        return None


def _last_sync_ns(status: PtpStatus) -> int:
    """In UTC."""
    offset_s = 0 if status.software_stamps else status.ptp_minus_utc_s or 0
    return status.ingress_ns - offset_s * 10**9


def _no_master(leads: bool) -> _Fault:
    fix = "check the grandmaster, the cables to it, and that both use one domain and transport"
    if leads:
        return _Fault(
            "this host has made itself the grandmaster",
            f"{fix}; if this host is meant to be it, set grandmaster: true in the rig file",
        )
    return _Fault("no master is heard", fix)
