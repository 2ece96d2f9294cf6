"""Finds out, before a trip, whether a host can record it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from reeds_ros.drivers.driver import POLL_S, Check, Context
from reeds_ros.drivers.rig import Rig
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.drivers.sink import Clock
from reeds_ros.errors import DataError
from reeds_ros.recording.disks import disks_of
from reeds_ros.recording.doctor_host import scheduling_checks, space_check, speed_check
from reeds_ros.recording.doctor_probe import Probe, Warn

TRIP_MINUTES = 90.0

ProbeTopics = Callable[[str, DeviceSettings], list[Check]]


@dataclass(frozen=True)
class Patience:
    """How long a device is listened to, may take to answer and lock, and may take to let go."""

    listen_s: float = 3.0
    answer_s: float = 20.0
    stop_s: float = 10.0


@dataclass(frozen=True)
class Finding:
    """`subject` is a device's name, "disk FOLDER" or "rig"."""

    subject: str
    name: str
    verdict: Literal["ok", "warning", "failed"]
    finding: str
    fix: str | None

    @classmethod
    def of(cls, subject: str, check: Check) -> Self:
        if isinstance(check, Warn):
            return cls(subject, check.name, "warning", check.finding, check.fix)
        return cls(subject, check.name, "failed" if check.fix else "ok", check.finding, check.fix)


def examine(
    rig: Rig,
    host: str,
    folder: Path,
    *,
    minutes: float = TRIP_MINUTES,
    probe_topics: ProbeTopics | None = None,
    patience: Patience | None = None,
) -> list[Finding]:
    """`folder` is the run, which need not exist. A device of the driver topics needs the hook."""
    findings = []
    for name, checks in _probe(rig, host, probe_topics, patience or Patience()).items():
        findings += [Finding.of(name, c) for c in checks + scheduling_checks(rig.devices[name])]
    # Only now, so that the disks' load costs the devices no data.
    findings += _disk_findings(rig, host, folder, minutes)
    return findings + [Finding.of("rig", check) for check in _rig_checks(rig, host)]


def _probe(
    rig: Rig, host: str, probe_topics: ProbeTopics | None, patience: Patience
) -> dict[str, list[Check]]:
    devices = rig.devices_of(host)
    ptp = rig.ptp_of(host)

    def host_clock() -> Clock:
        return (ptp and probes[ptp].sink.last_clock) or Clock()

    context = Context(host_clock, simulated=rig.simulated, probing=True)
    probes = {
        name: Probe(name, device, context, patience.listen_s)
        for name, device in devices.items()
        if device.driver != "topics"
    }
    checks, deadline_s = {}, time.monotonic() + patience.answer_s
    for probe in probes.values():
        probe.start()
    try:
        for name in devices.keys() - probes.keys():
            assert probe_topics
            checks[name] = probe_topics(name, devices[name])
        while time.monotonic() < deadline_s and not all(p.has_seen_enough for p in probes.values()):
            time.sleep(POLL_S)
    finally:  # also on Ctrl-C, so that no camera is left streaming
        for probe in probes.values():
            probe.stop()
        deadline_s = time.monotonic() + patience.stop_s
        checks |= {name: probe.checks(deadline_s) for name, probe in probes.items()}
    return {name: checks[name] for name in devices}


def _disk_findings(rig: Rig, host: str, folder: Path, minutes: float) -> list[Finding]:
    faults: list[DataError] = []
    disks = disks_of(rig, host, folder, faults.append)
    fix = "mount the disk and make the folder, or offload and delete old runs"
    checks = [(d.folder, c) for d in disks for c in (space_check(d, minutes), speed_check(d))]
    checks += [(Path(each.path), Check("space", each.cause, fix)) for each in faults]
    return [Finding.of(f"disk {folder}", check) for folder, check in checks]


def _rig_checks(rig: Rig, host: str) -> Iterator[Check]:
    if rig.source:
        yield Check("calibration", f"{rig.source.folder}, with the hash {rig.source.hash[:12]}")
    if rig.placeholder_mounts and ((unmeasured := rig.unmeasured()) or not rig.source):
        fix = "measure them, enter them under mount, and remove placeholder_mounts"
        whose = (
            f"the positions of {', '.join(unmeasured)}" if rig.source else "the devices' positions"
        )
        yield Warn("mounts", f"{whose} are placeholders", fix)
    if not rig.simulated and not rig.ptp_of(host):
        finding = f"nothing watches the clock of {host}, so its stamps are marked as not locked"
        yield Warn("clock", finding, "run ptp4l, and add a device with driver: ptp")
