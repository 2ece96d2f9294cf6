"""`reeds info`: lists a run's streams, losses, unlocked clocks and marks, and how to play it."""

import argparse
from pathlib import Path
from typing import Any

from reeds_ros.cli.terminal import print_json
from reeds_ros.log import open_run
from reeds_ros.log.overview import overview

Row = tuple[str, ...]

_ROWS_PER_STREAM = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run, or a plain bag")
    parser.add_argument("--json", action="store_true", help="print JSON and nothing else")


def run(arguments: argparse.Namespace) -> int:
    with open_run(arguments.run) as opened:
        facts = overview(opened)
    if arguments.json:
        print_json(facts)
        return 0
    _print_columns(_head_rows(facts))
    streams, start_ns = facts["streams"].items(), facts["start_ns"]
    _print_table(
        ("Stream", "Type", "Messages", "Lost", "Hz", "Clock", "Frames"),
        [_stream_row(*item) for item in streams],
        right=(2, 3, 4),
    )
    _print_table(
        ("Losses of", "Gaps", "Messages", "Packets", "Cause"),
        [row for topic, stream in streams for row in _gap_rows(topic, stream["gaps"])],
        right=(1, 2, 3),
    )
    _print_table(
        ("Clock not locked", "From s", "To s", "Source", "State"),
        [row for topic, stream in streams for row in _clock_rows(topic, stream["clock"], start_ns)],
        right=(1, 2),
    )
    _print_table(
        ("Mark at s", "Scene", "Phase", "Note"),
        [
            (_seconds(mark["stamp_ns"] - start_ns), mark["scene"], mark["phase"], mark["note"])
            for mark in facts["marks"]
        ],
        right=(0,),
    )
    if facts["play"]:
        print("\nTo play it:")
        _print_columns([("", facts["play"])])
    return 0


def _head_rows(facts: dict[str, Any]) -> list[Row]:
    roles = ", ".join(f"{role}={topic}" for role, topic in facts["roles"].items())
    rows: list[Row] = [
        ("Run", facts["id"] + (" (simulated data)" if facts["simulated"] else "")),
        ("Revision", facts["revision"] or "none (a plain bag)"),
        ("Calibration", facts["calibration"] or "its camera info and /tf_static, if any"),
        ("Truth", facts["truth"] or "none"),
        ("Start", "{}.{:09} s since 1970".format(*divmod(facts["start_ns"], 10**9))),
        ("Duration", f"{facts['duration_s']:.3f} s"),
        ("Roles", roles or "none"),
        ("Missing parts", ", ".join(facts["missing_hosts"])),
        ("Recovered bags", ", ".join(facts["recovered"])),
    ]
    return [row for row in rows if row[1]]


def _stream_row(topic: str, stream: dict[str, Any]) -> Row:
    frames = stream.get("unreadable_frames", "")
    if "frames" in stream:
        frames = "{width}x{height} {bit_depth}-bit {layout}, {codec}".format(**stream["frames"])
    rate = f"{stream['rate_hz']:.2f}" if stream["rate_hz"] else ""
    clock = ", ".join(stream["clock"]["sources"]) if stream["clock"] else ""
    counts = str(stream["messages"]), str(stream["lost"])
    return (topic, stream["type"], *counts, rate, clock, frames)


def _gap_rows(topic: str, by_cause: dict[str, dict[str, int]]) -> list[Row]:
    rows: list[Row] = []
    for cause, total in by_cause.items():
        counts = (str(total[key]) for key in ("gaps", "lost", "packets"))
        rows.append((topic, *counts, cause + (" (estimated)" if total["estimated"] else "")))
    return _shortened(rows)


def _clock_rows(topic: str, clock: dict[str, Any] | None, start_ns: int) -> list[Row]:
    rows: list[Row] = []
    for span in clock["unlocked"] if clock else ():
        times = (_seconds(span[key] - start_ns) for key in ("start_ns", "end_ns"))
        rows.append((topic, *times, span["source"], span["state"]))
    return _shortened(rows)


def _shortened(rows: list[Row]) -> list[Row]:
    if len(rows) <= _ROWS_PER_STREAM + 1:
        return rows
    more = f"and {len(rows) - _ROWS_PER_STREAM} more, which --json lists"
    return [*rows[:_ROWS_PER_STREAM], (rows[0][0], "", "", "", more)]


def _seconds(span_ns: int) -> str:
    return f"{span_ns / 1e9:.3f}"


def _print_table(header: Row, rows: list[Row], right: tuple[int, ...]) -> None:
    if rows:
        print()
        _print_columns([header, *rows], right)


def _print_columns(rows: list[Row], right: tuple[int, ...] = ()) -> None:
    """Never wraps, so that a topic can be copied, and lets no control character through."""
    cells = [[cell if cell.isprintable() else ascii(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.rjust(widths[column]) if column in right else cell.ljust(widths[column])
            for column, cell in enumerate(row)
        )
        print("  ".join(padded).rstrip())
