"""`reeds ingest`: verifies runs, and registers them with a service."""

import argparse
from pathlib import Path

from reeds_ros.cli.service_arguments import add_data_argument, opened_service
from reeds_ros.cli.terminal import progress_bar
from reeds_ros.errors import DataError, printable
from reeds_ros.evaluation.run_list import list_runs
from reeds_ros.service.runs import ingest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="or a folder of runs")
    add_data_argument(parser)
    meaning = "let submitters see their logs and outputs on it, and so its pictures"
    parser.add_argument("--demonstration", action="store_true", help=meaning)


def run(arguments: argparse.Namespace) -> int:
    paths = list(map(Path, list_runs(arguments.runs, None)))
    if missing := [path for path in paths if not path.exists()]:  # before a service is made for it
        raise DataError(missing[0], "there is no such run")
    with opened_service(arguments.data, may_be_new=True) as (home, database):
        for path in paths:
            with progress_bar(f"Verifying {printable(path.name)}") as progress:
                own = {"is_demonstration": arguments.demonstration, "progress": progress}
                entry = ingest(database, home.settings, path, **own)
            kind = " as a demonstration" * entry.is_demonstration
            tasks = ", ".join(entry.tasks) or "no task yet"
            print(
                printable(f"Registered {entry.name}{kind} in {home.folder}, with truth for {tasks}")
            )
    return 0
