"""`reeds site`: a service's public pages as a folder of files."""

import argparse
from pathlib import Path

from reeds_ros.cli.service_arguments import add_data_argument, opened_service
from reeds_ros.log.files import new_folder
from reeds_ros.service.web.contents import static_site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_argument(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new folder")


def run(arguments: argparse.Namespace) -> int:
    with (
        opened_service(arguments.data) as (_, database),
        database.reading() as session,
        new_folder(arguments.out) as folder,
    ):
        for name, text in static_site(session):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8", newline="")
    print(f"Wrote {arguments.out / 'index.html'}")
    return 0
