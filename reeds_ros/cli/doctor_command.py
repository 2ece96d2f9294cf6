"""`reeds doctor`: checks a host's sensors, clock, network and disks before a trip."""

import argparse
import socket
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from reeds_ros.cli.terminal import keep_libraries_off_stdout, positive, print_json
from reeds_ros.drivers.driver import Check
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.drivers.settings import DeviceSettings
from reeds_ros.recording.doctor import TRIP_MINUTES, Finding, examine

_MARKS = {"ok": "ok", "warning": "WARN", "failed": "FAIL"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder",
        type=Path,
        nargs="?",
        default=Path(),
        metavar="RUN",
        help="the run to be recorded, or a folder on its disk (default: this folder)",
    )
    parser.add_argument("--config", type=Path, required=True, metavar="FILE", help="the rig file")
    parser.add_argument("--host", metavar="NAME", help="which of the rig's hosts this is")
    parser.add_argument(
        "--minutes",
        type=positive,
        default=TRIP_MINUTES,
        metavar="M",
        help="how long the trip lasts (default: %(default)g)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(arguments: argparse.Namespace) -> int:
    rig = read_rig(arguments.config)
    host = rig.choose_host(arguments.host, socket.gethostname())
    folder = arguments.folder.absolute()
    findings = examine(rig, host, folder, minutes=arguments.minutes, probe_topics=_probe_topics)
    verdicts = Counter(finding.verdict for finding in findings)
    ready = not verdicts["failed"]
    if arguments.json:
        checks = [asdict(finding) for finding in findings]
        print_json({"format": 1, "rig": rig.name, "host": host, "ready": ready, "checks": checks})
    else:
        _print_findings(findings)
        print(
            f"\n{host} is {'ready' if ready else 'NOT ready'} to record. Passed: {verdicts['ok']}, "
            f"warnings: {verdicts['warning']}, failed: {verdicts['failed']}."
        )
    return 0 if ready else 1


def _probe_topics(name: str, settings: DeviceSettings) -> list[Check]:
    from reeds_ros.nodes.topics import probe_topics  # only these devices need ROS

    keep_libraries_off_stdout()
    return probe_topics(name, settings)


def _print_findings(findings: list[Finding]) -> None:
    lines, subject = [], None
    for each in findings:
        if each.subject != subject:
            lines.append(subject := each.subject)
        lines.append(f"  {_MARKS[each.verdict]:4}  {each.name}: {each.finding}")
        if each.fix:
            lines.append(f"        to fix: {each.fix}")
    for line in lines:  # devices name themselves, and may put anything in a name
        print(line if line.isprintable() else ascii(line)[1:-1])
