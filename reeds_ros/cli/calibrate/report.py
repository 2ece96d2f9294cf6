"""`reeds calibrate report`: one page of what was found, with pictures before and after."""

import argparse
from base64 import b64encode
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from jinja2 import Environment, PackageLoader, PrefixLoader, StrictUndefined

from reeds_ros.calibration.findings import Findings, check_versioned, read_findings
from reeds_ros.calibration.overlay import ZOOM, Picture, Rig, overlay
from reeds_ros.cli.calibrate.outcome import cells_of
from reeds_ros.cli.terminal import non_negative, progress_bar
from reeds_ros.drivers.settings import BASE_FRAME
from reeds_ros.errors import ReedsError, UsageError, printable
from reeds_ros.geometry import Trajectory
from reeds_ros.geometry.interpolation import MAX_GAP_NS
from reeds_ros.geometry.poses import angles_deg, lengths_m
from reeds_ros.log import Calibration, Run, open_run
from reeds_ros.log.array_reader import LAYOUT_TYPES
from reeds_ros.log.files import refuse_existing, replace_file
from reeds_ros.log.messages import FRAME_TYPES
from reeds_ros.log.run_files import read_calibration
from reeds_ros.log.versions import check_version, versions
from reeds_ros.truth import PoseTruth

_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 80]
# Subsampled colour would wash the dots out.
_JPEG += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_MARGIN_NS = 20 * 10**9
_MEASURING = {*FRAME_TYPES, *LAYOUT_TYPES, "sensor_msgs/msg/Imu", "sensor_msgs/msg/NavSatFix"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN")
    add("--out", type=Path, required=True, metavar="FILE", help="the HTML page to write")
    add("--before", type=int, metavar="VERSION", help="of the calibration (default: the first)")
    add("--after", type=int, metavar="VERSION", help="default: the newest")
    when = "draw the frames of this second of the run (default: ones with near things in view)"
    add("--at", type=non_negative, metavar="S", help=when)


def run(arguments: argparse.Namespace) -> int:
    refuse_existing(arguments.out)
    with open_run(arguments.run) as opened:
        check_versioned(opened)
        folders = versions(opened.path / "calibration")
        for folder in folders:
            check_version(folder)
        before = _version(folders, arguments.before) or folders[0]
        after = _version(folders, arguments.after) or folders[-1]
        stamp_ns = None
        if arguments.at is not None:
            if arguments.at > (last_s := (opened.end_ns - opened.start_ns) / 1e9):
                raise UsageError(f"--at {arguments.at:g} is past the run's end at {last_s:.1f} s")
            stamp_ns = opened.start_ns + round(arguments.at * 1e9)
        write_report(
            arguments.out,
            opened,
            read_calibration(before),
            read_calibration(after),
            {f"Version {folder.name}": read_findings(folder) for folder in reversed(folders)},
            stamp_ns,
            titles=(f"Before: version {before.name}", f"After: version {after.name}"),
        )
    print(printable(f"Wrote {arguments.out}"))
    return 0


def write_report(
    out: Path,
    run: Run,
    before: Calibration,
    after: Calibration,
    findings: Mapping[str, Findings | None],
    stamp_ns: int | None = None,
    titles: tuple[str, str] = ("Before", "After"),
) -> None:
    """`findings` are by their heading. `stamp_ns` chooses the frames."""
    poses = run.truth().poses
    rigs = [Rig(run, each, poses or _at_rest(run)) for each in (before, after)]
    topics = sorted(t for t, s in run.streams.items() if s.type in FRAME_TYPES and s.messages)
    views, undrawn = {}, {}
    with progress_bar("Drawing") as progress:
        for done, topic in enumerate(topics, 1):
            try:
                drawn = overlay(rigs[0], rigs[1], topic, stamp_ns)
            except ReedsError as error:
                undrawn[topic] = str(error)
            else:
                views[topic] = {**vars(drawn), "pictures": list(map(_base64, drawn.pictures))}
            progress(done / len(topics))
    packages = {"own": "reeds_ros.cli.calibrate", "scoring": "reeds_ros.scoring.report"}
    loader = PrefixLoader({key: PackageLoader(name, ".") for key, name in packages.items()})
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("own/report.html").render(
        run=run,
        has_poses=poses is not None,
        titles=titles,
        zoom=ZOOM,
        views=views,
        undrawn=undrawn,
        changes=list(_changes(run, before, after)),
        findings=findings,
        cells_of=cells_of,
    )
    replace_file(out, page)


def _version(folders: list[Path], number: int | None) -> Path | None:
    found = next((folder for folder in folders if int(folder.name) == number), None)
    if number is not None and found is None:
        names = ", ".join(folder.name for folder in folders)
        raise UsageError(f"the calibration has no version {number}, only {names}")
    return found


def _at_rest(run: Run) -> PoseTruth:
    stamps_ns = np.arange(run.start_ns - _MARGIN_NS, run.end_ns + _MARGIN_NS, MAX_GAP_NS)
    return PoseTruth(BASE_FRAME, Trajectory(stamps_ns, np.tile(np.eye(4), (len(stamps_ns), 1, 1))))


def _changes(run: Run, before: Calibration, after: Calibration) -> Iterator[dict[str, Any]]:
    """Of each sensor that differs."""
    for topic in sorted(t for t, s in run.streams.items() if s.messages and s.type in _MEASURING):
        old, new = (each.transform(BASE_FRAME, run.frame_id(topic)) for each in (before, after))
        change = np.array([np.eye(4) if old is None or new is None else np.linalg.solve(old, new)])
        offsets_ns = [each.time_offsets_ns.get(topic, 0) for each in (before, after)]
        row = {
            "turn_deg": float(angles_deg(change)[0]),
            "shift_cm": 100 * float(lengths_m(change)[0]),
            "later_ms": (offsets_ns[1] - offsets_ns[0]) / 1e6,
            "new_mount": (old is None) != (new is None),
            "new_lens": before.cameras.get(topic) != after.cameras.get(topic),
        }
        if max(map(abs, row.values())) > 1e-6:
            yield {"topic": topic, **row}


def _base64(picture: Picture) -> str:
    return b64encode(cv2.imencode(".jpg", picture, _JPEG)[1].tobytes()).decode()
