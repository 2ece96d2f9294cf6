"""One host's part of one run: its drivers' processes, its disks, its clock and its own bag."""

import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from reeds_ros.drivers.bag_sink import BagSink
from reeds_ros.drivers.rig import Rig
from reeds_ros.drivers.sink import Clock, ClockSource, Output
from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.log.bag_writer import BagWriter
from reeds_ros.log.parts import bag_folders, begin_part, new_bag_folder
from reeds_ros.log.recovery import recover_bag
from reeds_ros.recording import health
from reeds_ros.recording.disks import disks_of
from reeds_ros.recording.driver_process import DriverProcess
from reeds_ros.recording.health import Level, Report
from reeds_ros.recording.marks import Marks
from reeds_ros.recording.recorder import CLOSING_S, Recorder
from reeds_ros.recording.status import ClockSince, Plan

_DIAGNOSTICS = Output(health.DIAGNOSTICS_TOPIC, health.DIAGNOSTIC_ARRAY)
_CLOCK_STALE_S = 5.0
_LOSING_S = 5.0


@dataclass(frozen=True)
class Outcome:
    """`devices` are their last reports."""

    run: Path
    devices: list[Report]
    faults: list[str]


def check_run_id(run_id: str) -> None:
    """It may come from another host, and names a folder."""
    fits = 0 < len(run_id.encode(errors="replace")) <= 200 and run_id.isprintable()
    if not fits or "/" in run_id or run_id.startswith("."):
        raise UsageError(
            f"{run_id!r} cannot name a run: use up to 200 printable characters, with no / and "
            "no . in front"
        )


class HostRecording:
    """Begins as it is made. The run's id is its folder's name, so hosts agree without talking."""

    def __init__(self, rig: Rig, host: str, run: Path, main: str, *, resume: bool) -> None:
        self.run, self.run_id = run.absolute(), run.resolve().name
        self.marks = Marks()
        self._rig, self._host = rig, host
        check_run_id(self.run_id)
        faults: list[ReedsError] = []
        self._disks = disks_of(rig, host, run, faults.append)
        if faults:
            raise faults[0]
        begin_part(
            run,
            run_id=self.run_id,
            rig_name=rig.name,
            roles=rig.roles,
            simulated=rig.simulated,
            calibration=rig.calibration(),
            description=rig.description(),
            host=host,
            hosts=list(rig.hosts),
            resume=resume,
        )
        for disk in self._disks:
            disk.hold_ballast()
        # No device's name has a hyphen.
        self._bag_name = f"host-{host}"
        self._own = Recorder(BagSink(host, self._new_bag))
        devices = rig.devices_of(host)
        self._ptp = rig.ptp_of(host)
        self._clock = ClockSince(since_ns=time.time_ns(), clock=self._first_clock())
        self._news: tuple[int, bool, str] | None = None
        self._clock_heard_s = time.monotonic()
        self._losses: dict[str, tuple[int, float]] = {}
        self._began_s = time.monotonic()
        plan = Plan(
            rig_path=rig.path.absolute(),
            rig_text=rig.text,
            device="",
            run=self.run,
            ais_key=secrets.token_bytes(32),
            host_clock=self._clock,
            cause="the host was not recording",
        )
        self._processes: dict[str, DriverProcess] = {
            name: DriverProcess(main, plan.model_copy(update={"device": name})) for name in devices
        }

    @property
    def has_started(self) -> bool:
        """Whether every driver has had its first try at its device."""
        return all(
            process.restarts or not process.status.is_starting
            for process in self._processes.values()
        )

    def tend(self) -> str | None:
        """Call it several times a second. Returns why the recording must stop, if it must."""
        for disk in self._disks:
            try:
                disk.measure()
            except OSError as error:
                return f"the disk of {disk.folder} has failed: {error.strerror}"
            if disk.is_full:
                return f"the disk of {disk.folder} is full"
        self._follow_ptp()
        for process in self._processes.values():
            process.tend(self._clock)
        return None

    def reports(self, stopping_for: str | None = None) -> list[Report]:
        values = {
            "run": self.run_id,
            "elapsed_s": f"{time.monotonic() - self._began_s:.0f}",
            **self.marks.values(),
            **health.clock_values(self._clock.clock),
        }
        warn_minutes = self._rig.hosts[self._host].warn_minutes
        reports = [health.host_report(self._host, values, self._disks, warn_minutes)]
        if stopping_for:
            reports[0] = replace(reports[0], level=Level.ERROR, message=f"stops: {stopping_for}")
        for name, process in self._processes.items():
            is_losing = self._is_losing(name, process)
            report = health.device_report(self._host, name, process.status, is_losing=is_losing)
            report.values.update(restarts=str(process.restarts), pid=str(process.pid))
            reports.append(report)
        return reports

    def store_diagnostics(self, stamp_ns: int, data: bytes) -> None:
        self._own.write(_DIAGNOSTICS, stamp_ns, data)

    def mark(self, scene: str, phase: str, note: str) -> None:
        if self._own.failure:
            raise ReedsError(str(self._own.failure))
        self.marks.add(self._own, scene, phase, note)

    def stop(self, reason: str | None = None) -> Outcome:
        """Ends every driver and closes every bag, a dead driver's too. A `reason` is a fault."""
        for process in self._processes.values():
            process.ask_to_stop()
        deadline_s = time.monotonic() + 2 * CLOSING_S
        while time.monotonic() < deadline_s:
            if all([process.has_ended() for process in self._processes.values()]):  # noqa: C419
                break
            time.sleep(0.02)
        for process in self._processes.values():
            process.close()
        for disk in self._disks:  # only now, or the drivers would fill the room
            disk.free_ballast()
        with suppress(ReedsError, OSError):  # the bag is recovered below, like any other
            self._own.close()
        faults = [reason] if reason else []
        for name in (*self._processes, self._bag_name):
            for folder in bag_folders(self.run, name):
                try:
                    recover_bag(folder)
                except (ReedsError, OSError) as error:
                    faults.append(f"{error}; run `reeds recover`")
        return Outcome(self.run, self.reports()[1:], faults)

    def _new_bag(self) -> BagWriter:
        return BagWriter(new_bag_folder(self.run, self._host, self._bag_name), durable=True)

    def _first_clock(self) -> Clock:
        if self._ptp:
            return Clock(ClockSource.PTP, state="not asked yet")
        return Clock(ClockSource.SIMULATED, locked=True) if self._rig.simulated else Clock()

    def _follow_ptp(self) -> None:
        """A lock that nobody watches is no lock."""
        if not self._ptp:
            return
        told, now_s = self._processes[self._ptp].status.clock, time.monotonic()
        # While there is a lock, each query moves its time on.
        if told and (news := (told.since_ns, told.clock.locked, told.clock.state)) != self._news:
            self._clock, self._news, self._clock_heard_s = told, news, now_s
        elif self._clock.clock.locked and now_s - self._clock_heard_s > _CLOCK_STALE_S:
            unknown = replace(self._clock.clock, locked=False, state="not watched")
            self._clock = ClockSince(since_ns=self._clock.since_ns, clock=unknown)

    def _is_losing(self, name: str, process: DriverProcess) -> bool:
        lost = sum(each.gaps for each in process.status.streams.values())
        before, until_s = self._losses.get(name, (0, 0.0))
        self._losses[name] = lost, time.monotonic() + _LOSING_S if lost > before else until_s
        return time.monotonic() < self._losses[name][1]
