"""`reeds truth`: a run's true poses, from its GNSS receiver and its IMU."""

import argparse
import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from reeds_ros.calibration.fusion import FusedLeg, fuse
from reeds_ros.calibration.inertial_filter import GRADES
from reeds_ros.calibration.navigation import Navigation, Sources, read_navigation
from reeds_ros.calibration.true_poses import (
    Limits,
    choose_origin,
    deviations,
    strain_text,
    true_poses,
)
from reeds_ros.cli.terminal import positive, print_json, progress_bar
from reeds_ros.errors import UsageError, printable
from reeds_ros.export.trajectories import tum_lines
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import open_run
from reeds_ros.log.files import refuse_existing, replace_file
from reeds_ros.log.run_writer import add_truth
from reeds_ros.truth import PoseTruth, Truth

_MOST_LINES = 20
_IF_BETTER = ". If it is a better one, check the antenna's place and the clocks"
_CAUSES = {
    "position": "the position is too uncertain",
    "attitude": "the attitude is too uncertain",
    "disputed": "the fixes jumped away from the IMU's path",
    "no_imu": "the IMU's samples are missing",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, limits = parser.add_argument, Limits()
    add("run", type=Path, metavar="RUN", help="a run, or with --out any bag")
    add("--out", type=Path, metavar="FILE", help="write a TUM file, and leave the run as it is")
    add("--imu", metavar="TOPIC", help="the IMU, if there are several")
    add("--fix", metavar="TOPIC", help="the receiver's NavSatFix, if there are several")
    add(
        "--antenna",
        type=float,
        nargs=3,
        metavar=("X", "Y", "Z"),
        help="where the fixes are, in metres in the IMU's frame (default: as calibrated)",
    )
    add(
        "--origin",
        type=float,
        nargs=3,
        metavar=("LAT", "LON", "HEIGHT"),
        help="of the world, in WGS 84 (default: that of the run's truth, or the first fix)",
    )
    unsure = "a pose with a larger standard deviation is no truth (default: %(default)s)"
    add("--max-position-m", type=positive, default=limits.position_m, metavar="M", help=unsure)
    add("--max-angle-deg", type=positive, default=limits.angle_deg, metavar="DEG", help=unsure)
    add("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    with open_run(arguments.run) as opened, progress_bar("Smoothing") as progress:
        if opened.revision is None and not arguments.out:
            raise UsageError(f"{opened.path} is a plain bag, which holds no truth; give --out FILE")
        earlier = opened.truth()
        navigation = read_navigation(
            opened, Sources(arguments.imu, arguments.fix, arguments.antenna)
        )
        origin = choose_origin(
            # A file's poses need not share the world of the run's boxes.
            Truth(earlier.poses) if arguments.out else earlier,
            arguments.origin and tuple(arguments.origin),
            tuple(navigation.fixes["place"][0].tolist()),
        )
        legs = fuse(navigation, LocalFrame(origin), progress)
        limits = Limits(arguments.max_position_m, arguments.max_angle_deg)
        poses = true_poses(legs, navigation.body_frame, origin, limits)
        if arguments.out:
            replace_file(arguments.out, "\n".join([*tum_lines(poses.trajectory), ""]))
        else:
            add_truth(opened.path, replace(earlier, poses=poses))
    facts = _facts(navigation, legs, poses)
    if arguments.json:
        print_json(facts)
    else:
        _print(facts, arguments.out or f"a new truth of {opened.path}", opened.start_ns)
    return 0


def _check(arguments: argparse.Namespace) -> None:
    if arguments.out:
        refuse_existing(arguments.out)
    if arguments.antenna and not math.hypot(*arguments.antenna) < 1000:
        raise UsageError("--antenna must be within 1000 m of the IMU")
    if arguments.origin and not (np.abs(arguments.origin) <= (90, 180, 1e4)).all():
        raise UsageError("--origin takes latitude and longitude in degrees, and height in metres")


def _facts(navigation: Navigation, legs: Sequence[FusedLeg], poses: PoseTruth) -> dict[str, Any]:
    assert poses.covariances is not None
    stamps_ns = poses.trajectory.stamps_ns
    kept = poses.covariances[np.isin(poses.covariances["stamp_ns"], stamps_ns)]
    position_m, angle_deg = deviations(kept)
    counts = ("fixes", "refused_fixes", "attitudes", "refused_attitudes")
    return {
        "frame_id": poses.frame_id,
        "origin": poses.origin,
        "poses": len(stamps_ns),
        "start_ns": int(stamps_ns[0]),
        "end_ns": int(stamps_ns[-1]),
        "position_deviation_m": float(np.median(position_m)),
        "angle_deviation_deg": float(np.median(angle_deg)),
        "imu_grades": sorted({leg.imu_grade for leg in legs}),
        **{name: sum(getattr(leg, name) for leg in legs) for name in counts},
        "warning": strain_text(legs),
        "unusable": navigation.unusable,
        "uncertain": [asdict(span) for span in poses.uncertain],
        "loops": [asdict(loop) for loop in poses.loops],
    }


def _print(facts: dict[str, Any], target: object, start_ns: int) -> None:
    def span(*ends_ns: int) -> str:
        return " to ".join(f"{(each - start_ns) / 1e9:.1f}" for each in ends_ns) + " s"

    lines = [
        f"Wrote {facts['poses']} poses of {facts['frame_id']}, from "
        f"{span(facts['start_ns'], facts['end_ns'])}, to {target}",
        "Origin: {:.9f} {:.9f} {:.4f}".format(*facts["origin"]),
        f"Median deviation: {facts['position_deviation_m']:.2g} m and "
        f"{facts['angle_deviation_deg']:.2g}°, if the calibration is right",
        f"IMU: its noise fits the grade {' and '.join(facts['imu_grades'])}"
        + _IF_BETTER * (facts["imu_grades"] != [GRADES[0].name]),
        f"Outliers: {facts['refused_fixes']} of {facts['fixes']} fixes, "
        f"{facts['refused_attitudes']} of {facts['attitudes']} attitudes",
        *(f"Unusable: {n} messages of {topic}" for topic, n in facts["unusable"].items() if n),
    ]
    if facts["warning"]:
        lines.append(f"Warning: {facts['warning']}")
    doubts = [
        f"Left out: {span(each['start_ns'], each['end_ns'])}, as {_CAUSES[each['cause']]}"
        for each in facts["uncertain"]
    ]
    loops = [
        f"Loop: {span(*each['again_ns'])} passes the places of {span(*each['first_ns'])}"
        for each in facts["loops"]
    ]
    for group in (doubts, loops):
        lines += group[:_MOST_LINES]
        if more := group[_MOST_LINES:]:
            lines.append(f"and {len(more)} more, which --json lists")
    print("\n".join(map(printable, lines)))
