"""`reeds serve`: the benchmark service."""

import argparse
import logging
from contextlib import suppress
from functools import partial
from pathlib import Path

from reeds_ros.cli.service_arguments import add_data_argument
from reeds_ros.cli.terminal import progress_bar
from reeds_ros.errors import UsageError
from reeds_ros.service.database import Database
from reeds_ros.service.runs import ingest
from reeds_ros.service.server import listen, only_server, serve
from reeds_ros.service.settings import Home
from reeds_ros.service.submissions import add_baselines
from reeds_ros.simulation import DEMO_SECONDS, simulate

_say = partial(print, flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_argument(parser)
    add = parser.add_argument
    add("--port", type=int, default=8000, metavar="N", help="0 takes a free one (default: 8000)")
    add("--host", default="127.0.0.1", metavar="ADDRESS", help="default: %(default)s")
    add("--database", metavar="URL", help="a PostgreSQL database in place of SQLite; remembered")
    add("--ray", metavar="ADDRESS", help="run the passes on this Ray cluster")
    add(
        "--allow-source",
        action="append",
        default=[],
        metavar="PLACE",
        help="also fetch repositories under this folder or URL; may be repeated",
    )
    add("--baselines", action="store_true", help="add the baselines, approved")
    add("--demo", action="store_true", help="add the baselines and a simulated demonstration run")


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.port < 1 << 16:
        raise UsageError("--port takes a number from 0 to 65535")
    if arguments.ray:
        from reeds_ros.evaluation.cluster import check_address

        check_address(arguments.ray)
    sources = [
        each if "://" in each else str(Path(each).resolve()) for each in arguments.allow_source
    ]
    home = Home.open(arguments.data).allowing(sources)
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("reeds").setLevel(logging.INFO)
    with (
        only_server(home),
        listen(arguments.host, arguments.port) as listener,
        Database(home, arguments.database) as database,
    ):
        if arguments.demo:
            _add_demo_run(home, database)
        if arguments.demo or arguments.baselines:
            add_baselines(database)
        with suppress(KeyboardInterrupt):
            serve(home, database, listener, arguments.ray, _say)
    return 0


def _add_demo_run(home: Home, database: Database) -> None:
    if not (voyage := home.folder / "runs" / "simulated-voyage").exists():
        _say(f"Simulating {DEMO_SECONDS:g} s of a voyage into {voyage}")
        with progress_bar("Simulating") as progress:
            simulate(voyage, seconds=DEMO_SECONDS, seed=0, truth=(), progress=progress)
    ingest(database, home.settings, voyage, is_demonstration=True)
