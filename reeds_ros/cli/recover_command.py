"""`reeds recover`: makes a run whole after a crash or a power cut."""

import argparse
import sys
from pathlib import Path

from reeds_ros.cli.terminal import print_json, progress_bar
from reeds_ros.log import open_run
from reeds_ros.log.recovery import Recovery, recover_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or one of its bags")
    parser.add_argument(
        "--thorough", action="store_true", help="look for damage in all of each bag, not its end"
    )
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(arguments: argparse.Namespace) -> int:
    with progress_bar("Recovering") as progress:
        recoveries, faults = recover_run(arguments.run, progress, thorough=arguments.thorough)
    if arguments.json:
        bags = {recovery.folder.name: _facts(recovery) for recovery in recoveries}
        print_json({"bags": bags, "faults": [str(fault) for fault in faults]})
    else:
        for recovery in recoveries:
            _print(recovery)
    for fault in faults:
        print(f"reeds recover: {fault}", file=sys.stderr)
    if faults:
        return 1
    with open_run(arguments.run) as opened:
        _ = opened.calibration  # which recovery does not repair, and reading checks
    if not arguments.json:
        repaired = sum(recovery.repaired for recovery in recoveries)
        print(
            f"{arguments.run} opens, with its calibration; {repaired} of {len(recoveries)} bags "
            "needed repair. `reeds verify` checks every byte."
        )
    return 0


def _facts(recovery: Recovery) -> dict[str, object]:
    return {
        "repaired": recovery.repaired,
        "stored": recovery.stored,
        "lost": recovery.lost,
        "set_aside": [str(path) for path in recovery.set_aside],
    }


def _print(recovery: Recovery) -> None:
    if recovery.repaired:
        print(
            f"{recovery.folder}: {recovery.stored} messages kept; {recovery.lost} more are known "
            "to be lost, and are now in gaps"
        )
    for path in recovery.set_aside:
        print(f"  {path.stat().st_size} bytes that could not be used are set aside in {path}")
