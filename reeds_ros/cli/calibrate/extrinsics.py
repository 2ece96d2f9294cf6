"""`reeds calibrate extrinsics`: mounts and time offsets, from a checkerboard at a known place."""

import argparse
import math
from pathlib import Path

from reeds_ros.calibration.board import SurveyedBoard
from reeds_ros.calibration.extrinsics.solve import calibrate_extrinsics
from reeds_ros.calibration.findings import check_versioned
from reeds_ros.calibration.navigation import Sources
from reeds_ros.cli.calibrate.cameras import inner_corners
from reeds_ros.cli.calibrate.outcome import add_outcome_arguments, conclude
from reeds_ros.cli.terminal import positive, progress_bar
from reeds_ros.errors import UsageError
from reeds_ros.log import open_run

_SQUARES_M = 0.02, 2.0
_DEVIATIONS_M = 0.001, 1.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a few minutes of figures of eight before the board")
    add(
        "--place",
        type=float,
        nargs=3,
        required=True,
        metavar=("LAT", "LON", "HEIGHT"),
        help="of the board's middle: degrees, and metres above the WGS 84 ellipsoid",
    )
    add(
        "--heading-deg",
        type=float,
        required=True,
        metavar="DEG",
        help="where its face looks, clockwise from true north",
    )
    add(
        "--deviation-m",
        type=positive,
        default=SurveyedBoard.deviation_m,
        metavar="M",
        help="how well --place is known (default: %(default)s)",
    )
    add(
        "--board",
        type=inner_corners,
        default="15x5",
        metavar="COLUMNSxROWS",
        help="its inner corners, across and down (default: %(default)s)",
    )
    side = "a square's side (default: %(default)s)"
    add("--square-m", type=positive, default=0.15, metavar="M", help=side)
    only = "calibrate only this camera, lidar or radar; may be repeated"
    add("--sensor", action="append", default=[], metavar="TOPIC", help=only)
    add("--imu", metavar="TOPIC", help="the IMU, if there are several")
    add("--fix", metavar="TOPIC", help="the receiver's NavSatFix, if there are several")
    add_outcome_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    board, sources = _board(arguments), Sources(arguments.imu, arguments.fix)
    with open_run(arguments.run) as opened:
        if not arguments.dry_run:
            check_versioned(opened)
        with progress_bar("Looking for the board") as progress:
            found = calibrate_extrinsics(opened, board, arguments.sensor, sources, progress)
        conclude(opened, *found, arguments)
    return 0


def _board(arguments: argparse.Namespace) -> SurveyedBoard:
    latitude_deg, longitude_deg, height_m = arguments.place
    if not (abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180 and abs(height_m) <= 1e4):
        raise UsageError("--place takes latitude and longitude in degrees, and height in metres")
    if not math.isfinite(arguments.heading_deg):
        raise UsageError("--heading-deg takes degrees")
    for flag, value_m, (least_m, most_m) in (
        ("--square-m", arguments.square_m, _SQUARES_M),
        ("--deviation-m", arguments.deviation_m, _DEVIATIONS_M),
    ):
        if not least_m <= value_m <= most_m:
            raise UsageError(f"{flag} takes metres, from {least_m:g} to {most_m:g}")
    return SurveyedBoard(
        arguments.board,
        arguments.square_m,
        place=(latitude_deg, longitude_deg, height_m),
        heading_deg=arguments.heading_deg % 360,
        deviation_m=arguments.deviation_m,
    )
