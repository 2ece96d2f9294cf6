"""The arguments that say which part of a run is played, in which roles, against which truth."""

import argparse

from reeds_ros.cli.terminal import non_negative, positive
from reeds_ros.errors import UsageError


def add_part_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--input",
        action="append",
        default=[],
        metavar="ROLE=TOPIC",
        help="the stream that plays a role; may be repeated",
    )
    add("--start", type=non_negative, default=0.0, metavar="S", help="seconds into the run")
    add("--end", type=positive, metavar="S", help="seconds into the run, exclusive")


def add_truth_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--truth",
        metavar="TOPIC_OR_FILE",
        help="true poses or boxes: a topic of the bag, or a TUM, KITTI, EuRoC or COCO file",
    )
    parser.add_argument("--truth-frame", metavar="FRAME", help="whose poses that truth holds")


def inputs_of(arguments: argparse.Namespace) -> dict[str, str]:
    if faulty := [text for text in arguments.input if text.find("=") < 1]:
        raise UsageError(f"--input takes ROLE=TOPIC, not {faulty[0]!r}")
    return dict(text.split("=", 1) for text in arguments.input)
