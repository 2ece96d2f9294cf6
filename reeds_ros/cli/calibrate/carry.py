"""`reeds calibrate carry`: gives a run the calibration that was found in another."""

import argparse
from pathlib import Path

from reeds_ros.calibration.carry import carry_to
from reeds_ros.calibration.findings import check_versioned, read_findings
from reeds_ros.cli.calibrate.outcome import add_outcome_arguments, conclude
from reeds_ros.errors import UsageError, printable
from reeds_ros.log import open_run
from reeds_ros.log.carrying import read_source
from reeds_ros.log.versions import versions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, metavar="FROM", help="a run, or a version: RUN/calibration/0002")
    add("run", type=Path, metavar="TO", help="a run of the same rig, which gets a new version")
    add_outcome_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    source = read_source(arguments.source)
    with open_run(arguments.run) as opened:
        check_versioned(opened)
        if (arguments.source / "calibration").is_dir() and not read_findings(source.folder):
            _refuse_undoing(opened.path, source.folder)
        calibration, findings = carry_to(opened, source)
        if not arguments.json:
            print(printable(f"From {source.folder}"))
        conclude(opened, calibration, findings, arguments)
    return 0


def _refuse_undoing(target: Path, source: Path) -> None:
    if read_findings(versions(target / "calibration")[-1]):
        raise UsageError(
            f"{target} has been calibrated, and the source has not. FROM comes first; to carry "
            f"this one after all, name {source}"
        )
