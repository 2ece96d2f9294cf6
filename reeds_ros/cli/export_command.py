"""`reeds export`: part of a run in a format that other tools read."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

from reeds_ros.cli.terminal import non_negative, positive, progress_bar
from reeds_ros.errors import UsageError, printable
from reeds_ros.export.bags import ROS_DISTROS
from reeds_ros.export.formats import FORMATS, export, format_for
from reeds_ros.export.selection import Report, Request
from reeds_ros.log import Run, open_run
from reeds_ros.presets import Preset
from reeds_ros.replay.plan import Casting, Plan
from reeds_ros.tasks import ROLES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or a plain bag")
    parser.add_argument("out", type=Path, metavar="OUT", help="the file or folder to create")
    parser.add_argument(
        "--format",
        type=str.lower,
        choices=list(FORMATS),
        help="default: by OUT's suffix (.mcap is a preview; .mp4, .tum, .kitti; none is a bag)",
    )
    parser.add_argument(
        "--start", type=non_negative, default=0.0, metavar="S", help="seconds into the run"
    )
    parser.add_argument("--end", type=positive, metavar="S", help="seconds into the run, exclusive")
    parser.add_argument(
        "--stream",
        action="append",
        default=[],
        metavar="TOPIC",
        help="a topic or a role; may be repeated (default: all that the format can hold)",
    )
    parser.add_argument(
        "--preset", help="such as 1280x720@10 (default: source@native; a preview is reduced)"
    )
    parser.add_argument(
        "--encoding", help="of a bag's or images' pixels, such as mono8 (default: as recorded)"
    )
    parser.add_argument(
        "--ros-distro",
        type=str.lower,
        choices=list(ROS_DISTROS),
        help="the ROS that is to play a bag (default: jazzy)",
    )
    parser.add_argument(
        "--with-truth", action="store_true", help="add true poses and boxes to a bag or a preview"
    )


def run(arguments: argparse.Namespace) -> int:
    format_name = arguments.format or format_for(arguments.out)
    request = Request(
        start_s=arguments.start,
        end_s=arguments.end,
        preset=None if arguments.preset is None else Preset.parse(arguments.preset),
        encoding=arguments.encoding,
        ros_distro=arguments.ros_distro,
        with_truth=arguments.with_truth,
    )
    with open_run(arguments.run) as source, progress_bar("Exporting") as progress:
        request = replace(request, streams=[_topic(source, name) for name in arguments.stream])
        report = export(source, arguments.out, format_name, request, progress)
    simulated = " of simulated data" * source.simulated
    print(printable(f"Wrote {arguments.out} ({format_name}{simulated})"))
    _print_report(report)
    return 0


def _topic(source: Run, name: str) -> str:
    """A role that the run does not assign goes where it would in a replay."""
    if name not in ROLES or source.find_stream(name):
        return name
    whole = Plan(str(source.path), [], [], {}, 0.0, None, timeout_s=0.0, isolate=False)
    try:
        return Casting(whole, source).topic(name)
    except UsageError:
        raise UsageError(
            f"no single stream plays the role {name!r} in {source.path}; give --stream one of the "
            "topics that `reeds info` lists"
        ) from None


def _print_report(report: Report) -> None:
    width = max(map(len, report.written))
    for name, what in report.written.items():
        print(printable(f"  {name:<{width}}  {what}"))
    for why in dict.fromkeys(report.left_out.values()):
        topics = printable(" ".join(name for name, its in report.left_out.items() if its == why))
        print(printable(f"Left out ({why}):"))
        lines = textwrap.wrap(topics, 98, break_long_words=False, break_on_hyphens=False)
        print(*(f"  {line}" for line in lines), sep="\n")
    for note in report.notes:
        print(printable(note))
