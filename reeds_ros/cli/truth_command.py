"""`reeds truth`: a run's true poses from its GNSS receiver and IMU, and maps from its lidars."""

import argparse
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from reeds_ros.calibration.fusion import FusedLeg, fuse
from reeds_ros.calibration.inertial_filter import GRADES
from reeds_ros.calibration.lidar_truth.derivation import Derivation, Order, Part
from reeds_ros.calibration.navigation import Navigation, Sources, read_navigation
from reeds_ros.calibration.true_poses import (
    Limits,
    choose_origin,
    deviations,
    strain_text,
    true_poses,
)
from reeds_ros.cli import truth_from_lidar
from reeds_ros.cli.terminal import positive, print_json, progress_bar
from reeds_ros.errors import UsageError, printable
from reeds_ros.export.trajectories import tum_lines
from reeds_ros.geometry.local_frame import LocalFrame
from reeds_ros.log import Run, open_run
from reeds_ros.log.files import refuse_existing, replace_file
from reeds_ros.log.made_from import made_from, outdated_text
from reeds_ros.log.run_writer import add_truth
from reeds_ros.log.versions import versions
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
    truth_from_lidar.add_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    with open_run(arguments.run) as opened:
        if opened.revision is None and not arguments.out:
            raise UsageError(f"{opened.path} is a plain bag, which holds no truth; give --out FILE")
        truth = earlier = opened.truth()
        order = truth_from_lidar.order_of(opened, arguments) if arguments.derive else None
        if order:
            truth = truth_from_lidar.without_ordered(earlier, order, replaces_any=arguments.replace)
        poses, facts = (
            (truth.poses, {}) if arguments.keep_poses else _fused(opened, truth, arguments)
        )
        if poses is None:
            raise UsageError(f"{opened.path} has no true poses to keep; leave --keep-poses out")
        lines = _lines(facts, arguments.out or opened.path, opened.start_ns) if facts else []
        parts, notes, written = list[Part](), list[str](), arguments.out
        if arguments.out:
            replace_file(arguments.out, "\n".join([*tum_lines(poses.trajectory), ""]))
        else:
            notes += _notes(opened, truth, poses)
            notes += truth_from_lidar.untimed_text(opened, order) if order else ()
            parts = _store(opened, replace(truth, poses=poses), order)
            written = versions(opened.path / "truth")[-1]
    calibration = made_from(opened, ()).calibration if opened.revision else None
    if arguments.json:
        derived = [truth_from_lidar.facts_of(part) for part in parts]
        rest = {"calibration": calibration, "notes": notes, "written": str(written)}
        print_json({**facts, "derived": derived, **rest})
        return 0
    lines += [*map(truth_from_lidar.line_of, parts), *(f"Warning: {note}" for note in notes)]
    if not arguments.out:
        lines.append(f"The new truth is {written}, made with calibration {calibration}")
    print("\n".join(map(printable, lines)))
    return 0


def _fused(
    opened: Run, kept: Truth, arguments: argparse.Namespace
) -> tuple[PoseTruth, dict[str, Any]]:
    with progress_bar("Smoothing") as progress:
        sources = Sources(arguments.imu, arguments.fix, arguments.antenna)
        navigation = read_navigation(opened, sources)
        origin = choose_origin(
            # A file's poses need not share the world of the run's boxes.
            Truth(kept.poses) if arguments.out else kept,
            arguments.origin and tuple(arguments.origin),
            tuple(navigation.fixes["place"][0].tolist()),
        )
        legs = fuse(navigation, LocalFrame(origin), progress)
    limits = Limits(arguments.max_position_m, arguments.max_angle_deg)
    poses = true_poses(legs, navigation.body_frame, origin, limits)
    if opened.revision:
        poses = replace(poses, made_from=made_from(opened, navigation.unusable))
    return poses, _facts(navigation, legs, poses)


def _store(opened: Run, truth: Truth, order: Order | None) -> list[Part]:
    if order is None:
        add_truth(opened.path, truth)
        return []
    assert truth.poses is not None
    # In the run, so that the maps need not be copied into their version.
    with TemporaryDirectory(None, ".deriving-", opened.path, ignore_cleanup_errors=True) as scratch:
        with progress_bar("Deriving") as progress:
            parts = Derivation(opened, truth.poses, order, Path(scratch)).parts(progress)
        add_truth(opened.path, truth_from_lidar.with_parts(truth, parts))
    return parts


def _notes(opened: Run, kept: Truth, poses: PoseTruth) -> Iterator[str]:
    """What the new version gives up, and what it carries over that is out of date."""
    are_new = poses is not kept.poses
    if are_new and kept.poses and not kept.poses.made_from:
        version = versions(opened.path / "truth")[-1]
        yield f"these poses replace ones that reeds truth did not compute, which stay in {version}"
    if text := outdated_text(opened, poses.made_from, poses.frame_id):
        yield f"the poses were computed with {text}; leave --keep-poses out"
    for part in (*kept.maps, kept.surface):
        if part and part.made_from:
            text = outdated_text(opened, part.made_from, poses.frame_id)
            if text := text or ("the earlier poses" if are_new else None):
                name = truth_from_lidar.name_of(part)
                yield f"the {name} was derived with {text}; derive it again"


def _check(arguments: argparse.Namespace) -> None:
    truth_from_lidar.check(arguments)
    limits = Limits(arguments.max_position_m, arguments.max_angle_deg)
    named = arguments.imu or arguments.fix or arguments.antenna or arguments.origin
    if arguments.keep_poses and (named or limits != Limits()):
        raise UsageError("--keep-poses computes no poses, so it takes none of their options")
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
        "streams": list(navigation.unusable),
        "imu_grades": sorted({leg.imu_grade for leg in legs}),
        **{name: sum(getattr(leg, name) for leg in legs) for name in counts},
        "warning": strain_text(legs),
        "unusable": navigation.unusable,
        "uncertain": [asdict(span) for span in poses.uncertain],
        "loops": [asdict(loop) for loop in poses.loops],
    }


def _lines(facts: dict[str, Any], target: Path, start_ns: int) -> list[str]:
    def span(*ends_ns: int) -> str:
        return " to ".join(f"{(each - start_ns) / 1e9:.1f}" for each in ends_ns) + " s"

    lines = [
        f"Wrote {facts['poses']} poses of {facts['frame_id']}, from "
        f"{span(facts['start_ns'], facts['end_ns'])}, to {target}",
        f"Streams: {', '.join(facts['streams'])}",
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
    return lines
