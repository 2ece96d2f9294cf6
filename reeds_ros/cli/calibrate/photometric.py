"""`reeds calibrate photometric`: vignettes and exposures."""

import argparse

from reeds_ros.calibration.findings import check_versioned
from reeds_ros.calibration.photometric import calibrate_light
from reeds_ros.cli.calibrate.cameras import add_camera_arguments, chosen_frames, exit_code
from reeds_ros.cli.calibrate.outcome import add_outcome_arguments, conclude
from reeds_ros.cli.terminal import progress_bar
from reeds_ros.log import open_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_camera_arguments(parser)
    parser.add_argument(
        "--response",
        metavar="CURVE",
        help="linear (the default), srgb, or a file of the light for each value, black first",
    )
    add_outcome_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with open_run(arguments.run) as opened:
        if not arguments.dry_run:
            check_versioned(opened)
        cameras = chosen_frames(opened, arguments)
        with progress_bar("Comparing frames") as progress:
            calibration, findings = calibrate_light(opened, cameras, arguments.response, progress)
        conclude(opened, calibration, findings, arguments)
    return exit_code(findings, arguments)
