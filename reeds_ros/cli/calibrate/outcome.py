"""How every step of `reeds calibrate` ends: it stores what it found, and shows it."""

import argparse
import math

from reeds_ros.calibration.findings import Estimate, Findings, append
from reeds_ros.cli.terminal import print_json, print_table
from reeds_ros.errors import printable
from reeds_ros.log import Calibration, Run


def add_outcome_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show the result; store nothing")
    parser.add_argument("--json", action="store_true", help="print only JSON")


def conclude(
    run: Run, calibration: Calibration, findings: Findings, arguments: argparse.Namespace
) -> None:
    version = None if arguments.dry_run else str(append(run, calibration, findings))
    show(findings, version, as_json=arguments.json)


def show(findings: Findings, written: str | None, *, as_json: bool) -> None:
    if as_json:
        print_json({**findings.model_dump(), "written": written})
        return
    for topic, sensor in findings.sensors.items():
        rows = [(name, *cells_of(each)) for name, each in sensor.estimates.items()]
        if rows:
            print_table(topic, ("", "Before", "Found", "Deviation"), rows)
        else:
            print(f"\n{printable(topic)}")
        if sensor.residuals:
            print(", ".join(f"{name} {value:.4g}" for name, value in sensor.residuals.items()))
        for name, how in sensor.taken.items():
            print(printable(f"Took the {name}: {how}"))
        for name, why in sensor.kept.items():
            print(printable(f"Kept {name}: {why}"))
    print(f"\nWrote {written}" if written else "\nThe run is as it was")


def cells_of(estimate: Estimate) -> list[str]:
    """With as many decimals as show two digits of the deviation."""
    decimals = max(0, 1 - math.floor(math.log10(max(estimate.deviation, 1e-7))))
    values = estimate.before, estimate.value, estimate.deviation
    return ["" if value is None else f"{value:.{decimals}f}" for value in values]
