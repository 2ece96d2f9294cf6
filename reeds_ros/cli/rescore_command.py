"""`reeds rescore`: an evaluation's stored outputs against the newest truth."""

import argparse
from itertools import count
from pathlib import Path

from reeds_ros.cli.option_flag import add_option_flag
from reeds_ros.cli.result_tables import exit_code, print_result
from reeds_ros.cli.terminal import print_json, progress_bar
from reeds_ros.errors import UsageError
from reeds_ros.evaluation.rescoring import Changes, rescore


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", type=Path, metavar="DIR", help="what `reeds evaluate` wrote")
    add("--out", type=Path, metavar="DIR", help="the folder to create (default: DIR/rescored-N)")
    add("--run", type=Path, action="append", default=[], help="where a run is now, if it has moved")
    add("--algorithm", action="append", default=[], metavar="NAME", help="only this one")
    add("--truth", metavar="TOPIC|FILE", help="in place of the run's own, as for `reeds evaluate`")
    add("--truth-frame", metavar="FRAME", help="the frame whose poses that truth holds")
    add_option_flag(parser)
    add("--json", action="store_true", help="print only result.json")


def run(arguments: argparse.Namespace) -> int:
    if arguments.truth_frame and not arguments.truth:
        raise UsageError("--truth-frame describes the poses of --truth, which is missing")
    folder = arguments.folder if arguments.folder.is_dir() else arguments.folder.parent
    numbered = (folder / f"rescored-{number}" for number in count(1))
    out = arguments.out or next(path for path in numbered if not path.exists())
    options, truth = dict(arguments.option), (arguments.truth, arguments.truth_frame)
    changes = Changes(arguments.run, arguments.algorithm, options, *truth)
    with progress_bar("Scoring") as progress:
        result = rescore(arguments.folder, out, changes, progress)
    if arguments.json:
        print_json(result)
    else:
        print_result(result, out)
    return exit_code(result)
