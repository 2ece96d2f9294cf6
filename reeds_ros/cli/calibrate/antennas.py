"""`reeds calibrate antennas`: the receiver's and the IMU's mounts, from the lidar's motion."""

import argparse
from pathlib import Path

from reeds_ros.calibration.antennas.calibrator import calibrate_antennas
from reeds_ros.calibration.antennas.recordings import SPAN_S, choose_topics
from reeds_ros.calibration.findings import check_versioned
from reeds_ros.cli.calibrate.outcome import add_outcome_arguments, conclude
from reeds_ros.cli.terminal import non_negative, progress_bar
from reeds_ros.log import open_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="figures of eight near a shore, in some swell")
    add("--keep", metavar="DEVICE", help="the sensor whose mount stays (default: the lidar)")
    add(
        "--start",
        type=non_negative,
        metavar="S",
        help=f"use the {SPAN_S} s from here (default: where the boat turns and rolls most)",
    )
    add("--lidar", metavar="TOPIC", help="the lidar, if there are several")
    add("--imu", metavar="TOPIC", help="the IMU, if there are several")
    add("--fix", metavar="TOPIC", help="the receiver's NavSatFix, if there are several")
    add_outcome_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with open_run(arguments.run) as opened:
        if not arguments.dry_run:
            check_versioned(opened)
        topics = choose_topics(opened, arguments.lidar, arguments.imu, arguments.fix)
        with progress_bar("Following the shore") as progress:
            calibration, findings = calibrate_antennas(
                opened, topics, keep=arguments.keep, start_s=arguments.start, progress=progress
            )
        conclude(opened, calibration, findings, arguments)
    return 0
