"""`reeds offload`: copies a run's parts to another disk, merges and verifies them."""

import argparse
import sys
from pathlib import Path

from reeds_ros.cli.terminal import print_json, progress_bar
from reeds_ros.log.offload import offload
from reeds_ros.log.run import open_what_is_there
from reeds_ros.log.verify import missing_parts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources", type=Path, nargs="+", metavar="SOURCE", help="a run, or one host's part of it"
    )
    parser.add_argument("dest", type=Path, metavar="DEST", help="the run to create or add to")
    parser.add_argument(
        "--disk",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="a folder on a further disk that may take bags; repeat it for each disk",
    )
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(arguments: argparse.Namespace) -> int:
    dest = arguments.dest
    with progress_bar("Offloading") as progress:
        done = offload(arguments.sources, dest, arguments.disk, progress)
    with open_what_is_there(dest) as copy:
        missing = [str(fault) for fault in missing_parts(copy)]
    if arguments.json:
        print_json(
            {
                "id": copy.id,
                "revision": None if missing else copy.revision,
                "copied_bytes": done.copied_bytes,
                "bags": {name: str(folder) for name, folder in done.bags.items()},
                "missing": missing,
                "faults": [str(fault) for fault in done.faults],
            }
        )
    else:
        print(
            f"Copied {done.copied_bytes:,} bytes, and verified {len(done.bags)} bags on the disk."
        )
        if missing:
            print(f"{dest} is not the whole run yet:", *missing, sep="\n  ")
        elif not done.faults:
            print(f"{dest} has all its parts. Revision {copy.revision}")
    for fault in done.faults:
        print(f"reeds offload: {fault}", file=sys.stderr)
    return 1 if done.faults else 0
