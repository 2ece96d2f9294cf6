"""`reeds import`: turns a public data set into a run."""

import argparse
from collections.abc import Callable
from pathlib import Path

from reeds_ros.cli.terminal import positive, progress_bar
from reeds_ros.datasets import FORMATS
from reeds_ros.log import open_run

_PARSERS: dict[type, Callable[[str], object]] = {float: positive, Path: Path, str: str}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    formats = parser.add_subparsers(dest="format", required=True, metavar="FORMAT")
    for name, form in FORMATS.items():
        each = formats.add_parser(name, help=form.summary, description=form.summary)
        each.add_argument("source", type=Path, metavar="SOURCE", help=form.source)
        each.add_argument("run", type=Path, metavar="RUN", help="the folder to create")
        for option in form.options:
            each.add_argument(
                option.flag,
                dest=option.keyword,
                type=_PARSERS[option.type],
                metavar=option.placeholder,
                help=option.help,
            )


def run(arguments: argparse.Namespace) -> int:
    form = FORMATS[arguments.format]
    options = {option.keyword: getattr(arguments, option.keyword) for option in form.options}
    with progress_bar("Importing") as progress:
        form.importer(arguments.source, arguments.run, progress=progress, **options)
    with open_run(arguments.run) as made:
        topics = dict.fromkeys(made.roles.values())
        streams = " and ".join(f"{made.streams[t].messages} messages on {t}" for t in topics)
        truth = "with truth" if made.truth_hash else "with no truth"
        print(f"Wrote {arguments.run}: {streams}, {truth}")
    return 0
