"""`reeds rig`: starts, stops, marks and checks the recording on all hosts."""

import argparse
import re
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from reeds_ros.cli.display import Display
from reeds_ros.cli.terminal import keep_libraries_off_stdout, positive, print_json
from reeds_ros.drivers.rig_file import read_rig
from reeds_ros.errors import UsageError
from reeds_ros.nodes.console import Answer, ConsoleNode, console
from reeds_ros.recording.health import Level
from reeds_ros.recording.host_recording import check_run_id

_ACTIONS = {
    "start": "start a run on every host that stands by",
    "stop": "stop the run on every host",
    "mark": "mark a new scene or phase, or leave a note",
    "status": "show every host's rates, losses, clock and disk",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    for name, summary in _ACTIONS.items():
        add = actions.add_parser(name, help=summary, description=summary).add_argument
        add("--config", type=Path, required=True, metavar="FILE", help="the rig file")
        add("--timeout", type=positive, default=10.0, metavar="S", help="to find the hosts in")
        add("--json", action="store_true", help="print only JSON")
        if name == "start":
            add("id", nargs="?", metavar="ID", help="default: the rig's name and the time in UTC")
            add("--resume", action="store_true", help="add to an earlier run of that id")
        elif name == "mark":
            add("--scene", default="", metavar="NAME", help="such as a place or an exercise")
            add("--phase", default="", metavar="NAME", help="a part of the scene")
            add("--note", default="", metavar="TEXT", help="anything else worth knowing")
        elif name == "status":
            add("--watch", action="store_true", help="keep it up to date until Ctrl-C")


def run(arguments: argparse.Namespace) -> int:
    rig = read_rig(arguments.config)
    if arguments.action == "start":
        if arguments.id is None:
            arguments.id = re.sub(r"\W", "_", rig.name) + time.strftime(
                "-%Y%m%d-%H%M%S", time.gmtime()
            )
        check_run_id(arguments.id)
    if arguments.action == "mark" and not (arguments.scene or arguments.phase or arguments.note):
        raise UsageError("give at least one of --scene, --phase and --note")
    if arguments.action == "status" and arguments.watch and arguments.json:
        raise UsageError("--watch and --json do not go together; subscribe to /diagnostics")
    keep_libraries_off_stdout()
    with console(rig, arguments.timeout) as node:
        if arguments.action == "status":
            return _show_status(node, arguments)
        answers = _order(node, arguments)
    if arguments.json:
        print_json({"hosts": [asdict(answer) for answer in answers]})
    else:
        for answer in answers:
            print(f"{answer.host}: {answer.message}")
    return int(not all(answer.success for answer in answers))


def _order(node: ConsoleNode, arguments: argparse.Namespace) -> list[Answer]:
    if arguments.action == "start":
        return node.start(arguments.id, resume=arguments.resume)
    if arguments.action == "mark":
        return node.mark(arguments.scene, arguments.phase, arguments.note)
    return node.stop()


def _show_status(node: ConsoleNode, arguments: argparse.Namespace) -> int:
    node.find_hosts()
    if arguments.watch:
        with Display() as display, suppress(KeyboardInterrupt):
            while True:
                display.watch(node.reports())
                node.wait(0.5)
    reports = node.reports()
    if arguments.json:
        rows = [{**asdict(report), "level": report.level.name.lower()} for report in reports]
        print_json({"reports": rows})
    else:
        with Display() as display:
            display.table(reports)
    return int(any(report.level >= Level.ERROR for report in reports))
