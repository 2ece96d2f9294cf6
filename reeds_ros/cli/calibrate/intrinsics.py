"""`reeds calibrate intrinsics`: lenses, from a checkerboard or from ROS's YAML files."""

import argparse
import re
from collections.abc import Iterable
from pathlib import Path

from reeds_ros.calibration.board import Board
from reeds_ros.calibration.findings import Findings, check_versioned
from reeds_ros.calibration.intrinsics import calibrate_lenses, import_lenses
from reeds_ros.cli.calibrate.cameras import (
    add_camera_arguments,
    chosen_frames,
    chosen_topics,
    exit_code,
    inner_corners,
)
from reeds_ros.cli.calibrate.outcome import add_outcome_arguments, conclude
from reeds_ros.cli.terminal import positive, print_json, progress_bar
from reeds_ros.errors import UsageError, printable
from reeds_ros.log import Calibration, Run, open_run
from reeds_ros.log.calibration import camera_info_topic
from reeds_ros.log.camera_files import camera_file_text
from reeds_ros.log.files import new_folder, refuse_existing
from reeds_ros.log.stereo_pair import PAIR

_MOST_SQUARE_M = 0.9


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_camera_arguments(parser)
    source, add = parser.add_mutually_exclusive_group().add_argument, parser.add_argument
    source("--board", type=inner_corners, metavar="COLUMNSxROWS", help="inner corners, as in 9x6")
    source(
        "--from",
        dest="files",
        type=Path,
        action="append",
        metavar="FILE",
        help="take a lens from ROS's YAML; one for each --camera, in the same order",
    )
    add("--square-m", type=positive, metavar="M", help="a square's side, which a pair needs")
    add("--out", type=Path, metavar="DIR", help="write each lens as ROS's YAML")
    add_outcome_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    is_computed = arguments.board or arguments.files
    if not (is_computed or arguments.out):
        raise UsageError("give --board to calibrate, --from to read YAML, or --out to write it")
    if (arguments.square_m or 0) > _MOST_SQUARE_M:
        raise UsageError(f"--square-m takes metres, up to {_MOST_SQUARE_M:g}")
    if arguments.out:
        refuse_existing(arguments.out)
    with open_run(arguments.run) as opened:
        topics = chosen_topics(opened, arguments)
        if is_computed:
            calibration, findings = _computed(opened, topics, arguments)
            topics = [t for t in topics if arguments.files or findings.sensors[t].estimates]
        else:
            calibration = opened.calibration
        names = _write_files(arguments.out, calibration, topics) if arguments.out else []
        if is_computed:
            conclude(opened, calibration, findings, arguments)
        elif arguments.json:
            print_json({"written": names})
    for name in () if arguments.json else names:
        print(printable(f"Wrote {name}"))
    return exit_code(findings, arguments) if arguments.board else 0


def _computed(
    opened: Run, topics: list[str], arguments: argparse.Namespace
) -> tuple[Calibration, Findings]:
    if not arguments.dry_run:
        check_versioned(opened)
    if files := arguments.files:
        if len(files) != len(topics) or (len(files) > 1 and not arguments.camera):
            raise UsageError(f"give one --camera for each --from, of {', '.join(topics)}")
        return import_lenses(opened, dict(zip(topics, files, strict=True)))
    if not arguments.square_m and all(opened.roles.get(role) in topics for role in PAIR):
        raise UsageError("the baseline of a pair comes from the board's size: give --square-m")
    board = Board(arguments.board, arguments.square_m or 1.0)
    with progress_bar("Looking for the board") as progress:
        return calibrate_lenses(opened, chosen_frames(opened, arguments), board, progress)


def _write_files(folder: Path, calibration: Calibration, topics: Iterable[str]) -> list[str]:
    """Each is named after its camera's namespace."""
    texts: dict[str, str] = {}
    for topic in topics:
        if (camera := calibration.cameras.get(topic)) and camera.k[0]:
            namespace = camera_info_topic(topic).removesuffix("camera_info").strip("/")
            name = (
                re.sub(r"\W+", "_", namespace or topic, flags=re.ASCII).strip("_")[:100] or "camera"
            )
            while f"{name}.yaml" in texts:
                name += "_"
            texts[f"{name}.yaml"] = camera_file_text(camera, name)
    if not texts:
        raise UsageError("there is no lens to write: calibrate with --board first")
    with new_folder(folder) as partial:
        for name, text in texts.items():
            (partial / name).write_text(text, encoding="utf-8")
    return [str(folder / name) for name in texts]
