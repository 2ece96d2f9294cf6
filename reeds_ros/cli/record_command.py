"""`reeds record`: records this host's devices."""

import argparse
import signal
import socket
import threading
from dataclasses import replace
from pathlib import Path

from reeds_ros.cli.display import Display
from reeds_ros.cli.terminal import positive
from reeds_ros.drivers.rig import Rig
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.errors import DataError, UsageError
from reeds_ros.lending.confinement import forbid_core_dumps
from reeds_ros.nodes.recorder import record
from reeds_ros.recording.health import Level
from reeds_ros.recording.host_recording import Outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="the folder to create; its name is the run's id")
    add("--config", type=Path, required=True, metavar="FILE", help="the rig file")
    add("--host", metavar="NAME", help="which of the rig's hosts this is")
    add("--seconds", type=positive, metavar="S", help="stop this long after the drivers are up")
    add("--resume", action="store_true", help="add to a run that this host has recorded before")
    add(
        "--standby",
        action="store_true",
        help="RUN is a folder for runs: wait for `reeds rig start`, or join a host that records",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.standby and (arguments.seconds or arguments.resume):
        raise UsageError("--standby takes neither --seconds nor --resume; use `reeds rig`")
    rig = read_rig(arguments.config)
    return record_host(rig, rig.choose_host(arguments.host, socket.gethostname()), arguments)


def record_host(rig: Rig, host: str, arguments: argparse.Namespace) -> int:
    if arguments.standby and not arguments.run.is_dir():
        raise DataError(arguments.run, "there is no such folder; is its disk mounted?")
    forbid_core_dumps()
    # No signal may interrupt the closing of the bags, and a dropped ssh session is no order.
    stopping = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stopping.set())
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    failed = False

    def on_end(outcome: Outcome) -> None:
        nonlocal failed
        faults = outcome.faults + _silent_devices(outcome)
        failed = bool(faults) and not arguments.standby
        _show_outcome(display, outcome, faults)

    with Display() as display:
        record(
            rig,
            host,
            arguments.run,
            standby=arguments.standby,
            resume=arguments.resume,
            seconds=arguments.seconds,
            is_stopping=stopping.is_set,
            on_reports=display.watch,
            on_end=on_end,
        )
    return int(failed)


def _silent_devices(outcome: Outcome) -> list[str]:
    return [
        f"{report.device} gave no data: {report.message}"
        for report in outcome.devices
        if report.values["stored"] == "0" and report.level >= Level.ERROR
    ]


def _show_outcome(display: Display, outcome: Outcome, faults: list[str]) -> None:
    ended = [
        replace(report, message="recorded") if report.level == Level.OK else report
        for report in outcome.devices
    ]
    display.table(ended)
    display.say(f"Wrote {outcome.run}")
    for fault in faults:
        display.say(f"reeds record: {fault}", is_error=True)
