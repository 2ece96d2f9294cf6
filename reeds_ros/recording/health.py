"""How a host and its devices are doing, in the shape of ROS diagnostics."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum, StrEnum

from reeds_ros.drivers.sink import Clock, ClockSource
from reeds_ros.log import messages
from reeds_ros.recording.disks import Disk
from reeds_ros.recording.status import DeviceStatus

DIAGNOSTICS_TOPIC = "/diagnostics"
DIAGNOSTIC_ARRAY = "diagnostic_msgs/msg/DiagnosticArray"
PREFIX = "reeds/"
_BEHIND_S = 1.0


class Level(IntEnum):
    OK = 0
    WARN = 1
    ERROR = 2
    STALE = 3


class HostState(StrEnum):
    STANDING_BY = "standing by"
    RECORDING = "recording"
    STOPPED = "stopped"


@dataclass(frozen=True)
class Report:
    """Of a device, or with no `device` of the host itself."""

    host: str
    device: str
    level: Level
    message: str
    values: dict[str, str] = field(default_factory=dict)


def device_report(host: str, name: str, status: DeviceStatus, *, is_losing: bool) -> Report:
    streams = status.streams.values()
    values = {
        "rate_hz": f"{next((stream.rate_hz for stream in streams), 0):.1f}",
        "stored": str(sum(stream.stored for stream in streams)),
        "lost": str(sum(stream.lost for stream in streams)),
        "lost_packets": str(sum(stream.lost_packets for stream in streams)),
        "gaps": str(sum(stream.gaps for stream in streams)),
        "rejected": str(sum(status.rejected.values())),
        **{f"rejected: {cause}": str(count) for cause, count in status.rejected.items()},
        "backlog_s": f"{status.backlog_s:.2f}",
        **(clock_values(status.clock.clock) if status.clock else {}),
    }
    values |= {key: fact for key, fact in status.facts.items() if key not in values}
    if status.problem:
        level = Level.STALE if status.is_starting else Level.ERROR
        return Report(host, name, level, status.problem, values)
    clock = status.clock.clock if status.clock else Clock()
    warnings = {
        "losing data": is_losing,
        "the disk is behind": status.backlog_s > _BEHIND_S,
        "the clock is not locked": not clock.locked and clock.source != ClockSource.HOST,
        status.warning or "": status.warning,
    }
    message = "; ".join(text for text, holds in warnings.items() if holds)
    return Report(host, name, Level.WARN if message else Level.OK, message or "recording", values)


def host_report(
    host: str, values: dict[str, str], disks: Sequence[Disk], warn_minutes: float
) -> Report:
    """Of a host that records."""
    fullest = min(disks, key=lambda disk: disk.minutes_left)
    values = {
        "state": HostState.RECORDING,
        **values,
        "disk_minutes": f"{fullest.minutes_left:.1f}",
        "disk_spare_gb": f"{max(0.0, fullest.spare_bytes) / 1e9:.2f}",
    }
    if fullest.minutes_left < warn_minutes:
        message = f"the disk of {fullest.folder} is nearly full"
        return Report(host, "", Level.WARN, message, values)
    return Report(host, "", Level.OK, HostState.RECORDING, values)


def clock_values(clock: Clock) -> dict[str, str]:
    values = {"clock": clock.source.name.lower(), "clock_locked": str(clock.locked).lower()}
    if not math.isnan(clock.offset_s):
        values["clock_offset_us"] = f"{clock.offset_s * 1e6:.1f}"
    return values


def diagnostics(reports: Iterable[Report], rig_name: str, stamp_ns: int) -> bytes:
    """A DiagnosticArray in CDR."""
    status = messages.message_class("diagnostic_msgs/msg/DiagnosticStatus")
    pair = messages.message_class("diagnostic_msgs/msg/KeyValue")
    statuses = [
        status(
            int(report.level),
            f"{PREFIX}{report.host}/{report.device}".rstrip("/"),
            str(report.message),
            rig_name,
            [pair(key, str(value)) for key, value in report.values.items()],
        )
        for report in reports
    ]
    array = messages.message_class(DIAGNOSTIC_ARRAY)
    return messages.serialize(array(messages.header_message(stamp_ns, ""), statuses))


def reports_in(data: bytes, rig_name: str) -> list[Report]:
    """Those of one rig in a DiagnosticArray, which any program may have published."""
    try:
        statuses = messages.deserialize(data, DIAGNOSTIC_ARRAY).status
    except ValueError:  # such as a C++ node's text in Latin-1
        return []
    found = []
    for status in statuses:
        if status.hardware_id == rig_name and status.name.startswith(PREFIX):
            host, _, device = status.name.removeprefix(PREFIX).partition("/")
            level = Level(min(max(status.level, Level.OK), Level.STALE))
            values = {pair.key: pair.value for pair in status.values}
            found.append(Report(host, device, level, status.message, values))
    return found


def compared(reports: Sequence[Report]) -> list[Report]:
    """With a warning on each host that is not in the run that most hosts record."""
    runs = Counter(report.values["run"] for report in reports if "run" in report.values)
    if not runs:
        return list(reports)
    run_id = runs.most_common(1)[0][0]
    return [
        replace(report, level=Level.WARN, message=f"is not in the run {run_id}")
        if not report.device and report.level == Level.OK and report.values.get("run") != run_id
        else report
        for report in reports
    ]
