"""`reeds verify`: reads a whole run and checks it."""

import argparse
import sys
from pathlib import Path

from reeds_ros.cli.terminal import progress_bar
from reeds_ros.log.run import open_what_is_there
from reeds_ros.log.verify import verify_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or a plain bag")


def run(arguments: argparse.Namespace) -> int:
    with open_what_is_there(arguments.run) as opened, progress_bar("Verifying") as progress:
        faults = verify_run(opened, progress)
    for fault in faults:
        print(f"reeds verify: {fault}", file=sys.stderr)
    if faults:
        return 1
    stored = sum(stream.messages for stream in opened.streams.values())
    lost = sum(stream.lost for stream in opened.streams.values())
    packets = sum(stream.lost_packets for stream in opened.streams.values())
    if opened.revision is None:
        print(
            f"{arguments.run} holds the {stored} messages that it declares. It is a plain bag: "
            "only the checksums that it has were checked."
        )
    else:
        print(
            f"{arguments.run} is whole: {stored + lost} messages produced = {stored} stored + "
            f"{lost} in gaps{f', with {packets} packets lost' if packets else ''}. "
            f"Revision {opened.revision}"
        )
    return 0
