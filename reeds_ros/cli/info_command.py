"""`reeds info`: lists a run's streams."""

import argparse
from pathlib import Path
from typing import Any

from reeds_ros.cli.terminal import print_json
from reeds_ros.log import open_run
from reeds_ros.log.overview import overview


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or a plain bag")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(arguments: argparse.Namespace) -> int:
    with open_run(arguments.run) as opened:
        facts = overview(opened)
    if arguments.json:
        print_json(facts)
        return 0
    roles = ", ".join(f"{role}={topic}" for role, topic in facts["roles"].items())
    _print_columns(
        [
            ("Run", facts["id"] + (" (simulated data)" if facts["simulated"] else "")),
            ("Revision", facts["revision"] or "none (a plain bag)"),
            ("Calibration", facts["calibration"] or "none"),
            ("Truth", facts["truth"] or "none"),
            ("Start", "{}.{:09} s since 1970".format(*divmod(facts["start_ns"], 10**9))),
            ("Duration", f"{facts['duration_s']:.3f} s"),
            ("Roles", roles or "none"),
        ]
    )
    print()
    header = ("Stream", "Type", "Messages", "Lost", "Hz", "Frames")
    _print_columns([header, *(_row(*item) for item in facts["streams"].items())], right=(2, 3, 4))
    return 0


def _row(topic: str, stream: dict[str, Any]) -> tuple[str, ...]:
    frames = stream.get("unreadable_frames", "")
    if "frames" in stream:
        frames = "{width}x{height} {bit_depth}-bit {layout}, {codec}".format(**stream["frames"])
    rate = f"{stream['rate_hz']:.2f}" if stream["rate_hz"] else ""
    return (topic, stream["type"], str(stream["messages"]), str(stream["lost"]), rate, frames)


def _print_columns(rows: list[tuple[str, ...]], right: tuple[int, ...] = ()) -> None:
    """Never wraps, so that a topic can be copied, and lets no control character through."""
    cells = [[cell if cell.isprintable() else ascii(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        )
        print("  ".join(padded).rstrip())
