"""How the operator's commands find a service."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy.exc import DBAPIError

from reeds_ros.errors import ReedsError, UsageError
from reeds_ros.service.database import Database
from reeds_ros.service.settings import Home


def add_data_argument(parser: argparse.ArgumentParser) -> None:
    meaning = "the service's folder (default: %(default)s)"
    parser.add_argument("--data", type=Path, default="reeds-data", metavar="DIR", help=meaning)


@contextmanager
def opened_service(folder: Path, *, may_be_new: bool = False) -> Iterator[tuple[Home, Database]]:
    if not (folder / "jobs").is_dir():
        if not may_be_new:
            raise UsageError(f"{folder} holds no service; name its folder with --data")
        print(f"{folder} held no service, so this makes a new one", file=sys.stderr)
    with Database(home := Home.open(folder)) as database:
        try:
            yield home, database
        except DBAPIError as error:
            raise ReedsError(f"the database failed: {error.orig}") from None
