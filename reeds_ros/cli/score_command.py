"""`reeds score`: a file of results against a file of truth."""

import argparse
from pathlib import Path

from reeds_ros.cli.option_flag import add_option_flag
from reeds_ros.cli.terminal import print_json
from reeds_ros.geometry.alignment import Alignment
from reeds_ros.scoring.files import score_files
from reeds_ros.tasks import TASKS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK", help=", ".join(TASKS))
    for flag in ("--truth", "--estimate"):
        formats = "`reeds tasks TASK` names the formats"
        parser.add_argument(flag, type=Path, required=True, metavar="FILE", help=formats)
    add_option_flag(parser)
    parser.add_argument(
        "--align",
        type=str.lower,
        choices=[alignment.value for alignment in Alignment],
        help="for odometry (default: se3; one camera needs sim3)",
    )
    parser.add_argument("--json", action="store_true", help="print only JSON")


def run(arguments: argparse.Namespace) -> int:
    options = dict(arguments.option) | ({"align": arguments.align} if arguments.align else {})
    result = score_files(arguments.task, arguments.truth, arguments.estimate, options)
    if arguments.json:
        print_json(result)
        return 0
    lines = {"frames_scored": result["frames_scored"], **result["options"]}
    for key, value in (result["metrics"] | result["robustness"]).items():
        lines[key] = f"{value:.6g}" if value is not None else f"- ({result['unscored'][key]})"
    lines |= {key: text for key, text in result["unscored"].items() if key not in lines}
    width = max(map(len, lines))
    for key, text in lines.items():
        print(f"{key:<{width}}  {text}")
    return 0
