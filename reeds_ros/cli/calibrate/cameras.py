"""The arguments that say which cameras a step calibrates, and from which part of the run."""

import argparse
import re
from pathlib import Path

from reeds_ros.calibration.findings import Findings
from reeds_ros.calibration.frame_samples import FrameSamples
from reeds_ros.cli.terminal import non_negative, positive
from reeds_ros.errors import DataError
from reeds_ros.log import Run
from reeds_ros.log.messages import FRAME_TYPES

_CORNERS = range(3, 101)


def add_camera_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", type=Path, metavar="RUN", help="a run, or with --dry-run any bag")
    add(
        "--camera",
        action="append",
        default=[],
        metavar="TOPIC",
        help="a topic or role; may be repeated (default: every camera)",
    )
    add("--start", type=non_negative, default=0.0, metavar="S", help="seconds into the run")
    add("--end", type=positive, metavar="S", help="seconds into the run, exclusive")


def inner_corners(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,3})[xX](\d{1,3})", text)
    if not (match and int(match[1]) in _CORNERS and int(match[2]) in _CORNERS):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 9x6, with 3 to 100 each way")
    return int(match[1]), int(match[2])


def chosen_topics(run: Run, arguments: argparse.Namespace) -> list[str]:
    if arguments.camera:
        return list(dict.fromkeys(run.stream(name).topic for name in arguments.camera))
    streams = run.streams.values()
    if not (topics := sorted(s.topic for s in streams if s.type in FRAME_TYPES and s.messages)):
        raise DataError(run.path, "it has no camera's frames")
    return topics


def exit_code(findings: Findings, arguments: argparse.Namespace) -> int:
    """A camera that was left as it was is a failure only if it was named."""
    is_any_kept = not all(sensor.estimates for sensor in findings.sensors.values())
    return int(is_any_kept and bool(arguments.camera))


def chosen_frames(run: Run, arguments: argparse.Namespace) -> list[FrameSamples]:
    span_s = arguments.start, arguments.end
    return [FrameSamples(run, topic, span_s) for topic in chosen_topics(run, arguments)]
